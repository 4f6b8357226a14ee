/* Part of Open MPI's make check: two processes use rsamsh's emulation of put, get and atomics over a mock BTL.
 * The mock takes only short messages, refuses many of them, and delivers the rest out of order. */
#include "opal_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/base/btl_base_am_rdma.h"
#include "opal/runtime/opal.h"
#include "opal/runtime/opal_progress.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define UNUSED __attribute__((unused))

typedef struct mca_btl_base_endpoint_t endpoint_t;
typedef struct mca_btl_base_registration_handle_t handle_t;

enum { LONGEST = 1000, HELD = 8, ROOM = 200000, ROUNDS = 2000, PENDING = 1 };
/* The byte offsets, in a message of the emulation, of its kind, its length and its request. The tests of damaged
 * messages overwrite these fields. */
enum { KIND = 3, LENGTH = 16, REQUEST = 20 };

struct message {
    mca_btl_base_descriptor_t descriptor;
    mca_btl_base_segment_t segment;
    unsigned char bytes[1 + LONGEST];
};

static int wire, held_count, natives;
static struct message *held[HELD];
static void (*damage)(struct message *);

/* One process is a fork of the other, so these variables have the same addresses in both, and none is exchanged. */
static _Alignas(64) unsigned char window[ROOM], local[ROOM];
static uint64_t added, swapped, scratch, finished;

static mca_btl_base_descriptor_t *allocate(UNUSED mca_btl_base_module_t *btl, UNUSED endpoint_t *endpoint,
                                           UNUSED uint8_t order, size_t size, uint32_t flags)
{
    CHECK(size <= LONGEST);
    struct message *message = rand() % 3 ? calloc(1, sizeof *message) : NULL;
    if (message) {
        message->segment = (mca_btl_base_segment_t){.seg_addr.pval = message->bytes + 1, .seg_len = size};
        message->descriptor.des_segments = &message->segment;
        message->descriptor.des_segment_count = 1;
        message->descriptor.des_flags = flags;
    }
    return (mca_btl_base_descriptor_t *)message;
}

static int release(UNUSED mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor)
{
    free(descriptor);
    return OPAL_SUCCESS;
}

static int hold(UNUSED mca_btl_base_module_t *btl, UNUSED endpoint_t *endpoint,
                mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    if (held_count == HELD || rand() % 4 == 0)
        return OPAL_ERR_OUT_OF_RESOURCE;
    struct message *message = held[held_count++] = (struct message *)descriptor;
    message->bytes[0] = tag;
    if (damage && tag != MCA_BTL_BASE_TAG_RDMA_RESP)
        damage(message);
    return OPAL_SUCCESS;
}

/* The mock BTL's own get. It moves no data, but counts its calls in `natives`, and checks that the emulation respects
 * btl_get_limit and btl_get_alignment. */
static int native_get(mca_btl_base_module_t *btl, endpoint_t *endpoint, void *to, uint64_t from,
                      UNUSED handle_t *here, UNUSED handle_t *there, size_t size, UNUSED int flags, UNUSED int order,
                      mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    CHECK(size <= btl->btl_get_limit && ((uintptr_t)to | from | size) % btl->btl_get_alignment == 0);
    natives++;
    callback(btl, endpoint, to, NULL, context, data, OPAL_SUCCESS);
    return OPAL_SUCCESS;
}

static mca_btl_base_component_t component = {.btl_version.mca_component_name = "unruly"};
static mca_btl_base_module_t btl = {.btl_component = &component,
                                    .btl_eager_limit = LONGEST,
                                    .btl_max_send_size = LONGEST,
                                    .btl_flags = MCA_BTL_FLAGS_SEND,
                                    .btl_alloc = allocate,
                                    .btl_free = release,
                                    .btl_send = hold};
static endpoint_t *const peer = (endpoint_t *)&wire;
static mca_btl_base_am_rdma_module_t *emulator;

static int progress(void)
{
    int at = rand() % HELD;
    struct message *message = at < held_count ? held[at] : NULL;
    if (message && send(wire, message->bytes, 1 + message->segment.seg_len, MSG_DONTWAIT) > 0) {
        held[at] = held[--held_count];
        message->descriptor.des_cbfunc(&btl, peer, &message->descriptor, OPAL_SUCCESS);
        free(message);
    }
    unsigned char bytes[1 + LONGEST];
    ssize_t len = recv(wire, bytes, sizeof bytes, MSG_DONTWAIT);
    if (len > 0) {
        mca_btl_base_segment_t segment = {.seg_addr.pval = bytes + 1, .seg_len = len - 1};
        mca_btl_base_receive_descriptor_t descriptor = {peer, &segment, 1, bytes[0], NULL};
        mca_btl_base_active_message_trigger[bytes[0]].cbfunc(&btl, &descriptor);
    }
    return len > 0;
}

static int status;

static void done(mca_btl_base_module_t *module, UNUSED endpoint_t *endpoint, UNUSED void *address,
                 UNUSED handle_t *handle, void *context, UNUSED void *data, int outcome)
{
    CHECK(module == &btl && context == &status && status == PENDING);
    status = outcome;
}

static int await(int started)
{
    while (started == OPAL_SUCCESS && status == PENDING)
        opal_progress();
    return started == OPAL_SUCCESS ? status : started;
}

/* Starts `operation` of `module` (the emulator or the BTL), waits for its callback, and evaluates to its status. */
#define RUN(module, operation, here, there, ...)                                                        \
    (status = PENDING, await((module)->operation(module, peer, here, (uintptr_t)(there), NULL, NULL, \
                                                 __VA_ARGS__, 0, MCA_BTL_NO_ORDER, done, &status, NULL)))

static void check_transfers(void)
{
    for (size_t size = 0; size < ROOM - 1; size += 1 + size / 4) {
        for (size_t at = 0; at < size; at++)
            local[at] = at * 7 + size;
        CHECK(RUN(emulator, am_btl_put, local, window + 1, size) == OPAL_SUCCESS);
        memset(local, 0, size + 1);
        CHECK(RUN(emulator, am_btl_get, local, window + 1, size) == OPAL_SUCCESS && local[size] == 0);
        for (size_t at = 0; at < size; at++)
            CHECK(local[at] == (unsigned char)(at * 7 + size));
    }
}

static void count_down(UNUSED mca_btl_base_module_t *module, UNUSED endpoint_t *endpoint, UNUSED void *address,
                       UNUSED handle_t *handle, void *context, UNUSED void *data, int outcome)
{
    CHECK(outcome == OPAL_SUCCESS && --*(int *)context >= 0);
}

static void check_bursts(void)
{
    for (int gets = 0; gets < 2; gets++) {
        int left = ROUNDS;
        for (int at = 0; at < 8 * ROUNDS; at++)
            local[at] = gets ? 0 : at % 251;
        for (int at = 0; at < 8 * ROUNDS; at += 8)
            while ((gets ? emulator->am_btl_get : emulator->am_btl_put)(
                       emulator, peer, local + at, (uintptr_t)window + at, NULL, NULL, 8, 0, MCA_BTL_NO_ORDER,
                       count_down, &left, NULL) == OPAL_ERR_OUT_OF_RESOURCE)
                opal_progress();
        while (left > 0)
            opal_progress();
    }
    for (int at = 0; at < 8 * ROUNDS; at++)
        CHECK(local[at] == at % 251);
}

static void check_atomics(void)
{
    uint64_t old;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        CHECK(RUN(emulator, am_btl_atomic_fop, &old, &added, MCA_BTL_ATOMIC_ADD, 3) == OPAL_SUCCESS);
        CHECK(old == 3 * round);
        CHECK(RUN(emulator, am_btl_atomic_cswap, &old, &swapped, round, round + 1) == OPAL_SUCCESS);
        CHECK(old == round);
    }
    const uint64_t steps[][3] = {{MCA_BTL_ATOMIC_SWAP, 4, 0}, {MCA_BTL_ATOMIC_LAND, 2, 4}, {MCA_BTL_ATOMIC_LXOR, 8, 1},
                                 {MCA_BTL_ATOMIC_LOR, 6, 0},  {MCA_BTL_ATOMIC_XOR, 0, 1}};
    for (size_t at = 0; at < sizeof steps / sizeof *steps; at++) {
        CHECK(RUN(emulator, am_btl_atomic_fop, &old, &scratch, steps[at][0], steps[at][1]) == OPAL_SUCCESS);
        CHECK(old == steps[at][2]);
    }
    CHECK(RUN(emulator, am_btl_atomic_fop, &old, &scratch, MCA_BTL_ATOMIC_MAX, 1) == OPAL_ERR_NOT_SUPPORTED);
}

static void cut(struct message *message)
{
    message->segment.seg_len = REQUEST + 9;
    message->bytes[1 + LENGTH] = 9;
}

static void change_kind(struct message *message)
{
    message->bytes[1 + KIND] = 0x4f;
}

static void change_opcode(struct message *message)
{
    message->bytes[1 + REQUEST + 24] = 99;
}

static void change_reply_slot(struct message *message)
{
    message->bytes[1 + REQUEST + 2] = 99;
}

static void check_bad_messages(void)
{
    void (*const damages[])(struct message *) = {cut, change_kind, change_opcode, change_reply_slot};
    uint64_t old;
    for (size_t at = 0; at < sizeof damages / sizeof *damages; at++) {
        damage = damages[at];
        CHECK(RUN(emulator, am_btl_atomic_fop, &old, &added, MCA_BTL_ATOMIC_ADD, 0) == OPAL_ERROR);
        damage = NULL;
        CHECK(RUN(emulator, am_btl_atomic_fop, &old, &added, MCA_BTL_ATOMIC_ADD, 0) == OPAL_SUCCESS);
        CHECK(old == 3 * ROUNDS);
    }
}

static void check_native_gets(void)
{
    btl.btl_flags |= MCA_BTL_FLAGS_GET;
    btl.btl_get = native_get;
    btl.btl_get_limit = 8192;
    btl.btl_get_alignment = 8;
    const size_t gets[][3] = {{0, 4096, 1}, {0, 8, 0}, {4, 4096, 0}, {0, 4100, 0}, {0, 8200, 0}};
    for (size_t at = 0; at < sizeof gets / sizeof *gets; at++) {
        natives = 0;
        CHECK(RUN(emulator, am_btl_get, local, window + gets[at][0], gets[at][1]) == OPAL_SUCCESS);
        CHECK(natives == (int)gets[at][2]);
    }
}

static void check_filled_in_btl(void)
{
    uint64_t old, value = 5;
    CHECK(mca_btl_base_am_rdma_init(&btl) == OPAL_SUCCESS && btl.btl_get == native_get);
    CHECK(btl.btl_flags & MCA_BTL_FLAGS_PUT_AM && !(btl.btl_flags & MCA_BTL_FLAGS_GET_AM));
    CHECK(RUN(&btl, btl_put, &value, &scratch, sizeof value) == OPAL_SUCCESS);
    CHECK(RUN(&btl, btl_atomic_cswap, &old, &scratch, 5, 6) == OPAL_SUCCESS && old == 5);
    CHECK(RUN(&btl, btl_atomic_fop, &old, &finished, MCA_BTL_ATOMIC_ADD, 1) == OPAL_SUCCESS);
}

int main(int count, char **arguments)
{
    int ends[2], child_status = 0;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    pid_t child = fork();
    wire = ends[child == 0];
    close(ends[child != 0]);
    srand(child == 0 ? 1 : 2);
    alarm(240);
    CHECK(opal_init(&count, &arguments) == OPAL_SUCCESS);
    CHECK(opal_btl_base_am_rdma_create(&btl, MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION, true, &emulator) == OPAL_SUCCESS);
    opal_progress_register(progress);
    opal_progress_set_yield_when_idle(true);

    check_transfers();
    check_bursts();
    check_atomics();
    check_bad_messages();
    check_native_gets();
    check_filled_in_btl();

    /* Keep serving until the other process's last request has set `finished`, and the reply to it has been sent. */
    while (!finished)
        opal_progress();
    for (int quiet = 0; quiet < 1000; quiet = held_count ? 0 : quiet + 1)
        opal_progress();
    CHECK(added == 3 * ROUNDS && swapped == ROUNDS && scratch == 6);
    opal_progress_unregister(progress);
    CHECK(opal_btl_base_am_rdma_destroy(emulator) == OPAL_SUCCESS && opal_finalize() == OPAL_SUCCESS);
    CHECK(child == 0 || (wait(&child_status) == child && child_status == 0));
    return 0;
}
