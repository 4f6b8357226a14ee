/* Implements DMA transfers and fences. A transfer is only recorded, and is carried out when a fence needs it. */
#include "standin.h"

#include <stdlib.h>
#include <unistd.h>

enum { PIECES = 4, LONGEST_PIECE = 1 << 20, SIGNALS = 1 << 14, LONGEST_DELAY_US = 200 };

struct piece {
    int transfer;
    bool writes;
    char *local, *remote;
    size_t len;
};

struct signal {
    struct endpoint *endpoint;
    int mark;
    char *local, *remote;
    uint64_t local_value, remote_value;
};

static pthread_mutex_t engine = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct signal signals[SIGNALS];
static int signal_count;
/* Whose signal the engine is working on, and the local word that it will set. */
static struct endpoint *current;
static char *current_word;

static bool copy(struct endpoint *endpoint, struct piece piece)
{
    ssize_t moved = piece.writes ? pwrite(endpoint->peer_memory, piece.local, piece.len, (off_t)piece.remote)
                                 : pread(endpoint->peer_memory, piece.local, piece.len, (off_t)piece.remote);
    /* Nothing at all moves once the peer has ended. */
    if (moved != 0 && moved != (ssize_t)piece.len && !ending(endpoint))
        violation("a transfer outlived its memory");
    return moved == (ssize_t)piece.len;
}

/* Takes out one of the pieces that `mark` covers. */
static bool take_any(struct endpoint *endpoint, int mark, struct piece *piece)
{
    pthread_mutex_lock(&endpoint->table);
    size_t count = endpoint->held_count, first = count ? roll(count) : 0, tried = 0;
    while (tried < count && endpoint->held[(first + tried) % count].transfer > mark)
        tried++;
    if (tried < count) {
        *piece = endpoint->held[(first + tried) % count];
        endpoint->held[(first + tried) % count] = endpoint->held[--endpoint->held_count];
    }
    pthread_mutex_unlock(&endpoint->table);
    return tried < count;
}

void copy_up_to(struct endpoint *endpoint, int mark)
{
    pthread_mutex_lock(&endpoint->copying);
    for (struct piece piece; take_any(endpoint, mark, &piece);)
        endpoint->has_failed = endpoint->has_failed || ending(endpoint) || !copy(endpoint, piece);
    pthread_mutex_unlock(&endpoint->copying);
}

static void hold(struct endpoint *endpoint, struct piece piece)
{
    if (endpoint->held_count == endpoint->held_room) {
        endpoint->held_room = 2 * endpoint->held_room + PIECES;
        if (!(endpoint->held = realloc(endpoint->held, endpoint->held_room * sizeof piece)))
            violation("there is no memory to note a transfer");
    }
    endpoint->held[endpoint->held_count++] = piece;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The local bytes are at `address`, or in windows at `local` if that is null. */
static int transfer(int epd, char *address, off_t local, size_t len, off_t remote, int flags, bool writes)
{
    struct endpoint *endpoint = connected(epd);
    if (!endpoint)
        return -1;
    if (!len || flags & ~(SCIF_RMA_USECPU | SCIF_RMA_SYNC | SCIF_RMA_ORDERED | (address ? SCIF_RMA_USECACHE : 0)))
        FAIL(EINVAL);
    int error = strikes(INTERRUPT) ? EINTR : ending(endpoint);
    if (error)
        FAIL(error);
    pthread_mutex_lock(&endpoint->table);
    size_t held_before = endpoint->held_count, step = least(len / PIECES + 1, LONGEST_PIECE);
    int number = ++endpoint->issued;
    for (size_t done = 0, part = 0; done < len && !error; done += part) {
        struct window there, here = {.start = address + done, .len = len - done, .prot = -1};
        if (!find_window(endpoint->peer, remote + done, &there) ||
            (!address && !find_window(endpoint->own, local + done, &here))) {
            error = ENXIO;
        } else if (!((writes ? there : here).prot & SCIF_PROT_WRITE) || !((writes ? here : there).prot & SCIF_PROT_READ)) {
            error = EACCES;
        } else {
            part = least(least(step, len - done), least(here.len, there.len));
            hold(endpoint, (struct piece){number, writes, here.start, there.start, part});
        }
    }
    if (error)
        endpoint->held_count = held_before;
    pthread_mutex_unlock(&endpoint->table);
    if (error)
        FAIL(error);
    ledger[writes ? WRITES : READS]++;
    note_transfer();
    if (flags & (SCIF_RMA_USECPU | SCIF_RMA_SYNC) || endpoint->peer->id.node == own_node)
        copy_up_to(endpoint, number);
    return 0;
}

int scif_readfrom(int epd, off_t local, size_t len, off_t remote, int flags)
{
    return transfer(epd, NULL, local, len, remote, flags, false);
}

int scif_writeto(int epd, off_t local, size_t len, off_t remote, int flags)
{
    return transfer(epd, NULL, local, len, remote, flags, true);
}

int scif_vreadfrom(int epd, void *local, size_t len, off_t remote, int flags)
{
    return transfer(epd, local, -1, len, remote, flags, false);
}

int scif_vwriteto(int epd, void *local, size_t len, off_t remote, int flags)
{
    return transfer(epd, local, -1, len, remote, flags, true);
}

int scif_fence_mark(int epd, int flags, int *mark)
{
    struct endpoint *endpoint = connected(epd);
    if (!endpoint)
        return -1;
    if (flags != SCIF_FENCE_INIT_SELF)
        FAIL(flags == SCIF_FENCE_INIT_PEER ? ENOTSUP : EINVAL);
    pthread_mutex_lock(&endpoint->table);
    *mark = endpoint->issued;
    pthread_mutex_unlock(&endpoint->table);
    return 0;
}

int scif_fence_wait(int epd, int mark)
{
    struct endpoint *endpoint = connected(epd);
    if (!endpoint)
        return -1;
    if (strikes(INTERRUPT))
        FAIL(EINTR);
    ledger[WAITS]++;
    copy_up_to(endpoint, mark);
    if (endpoint->has_failed)
        FAIL(ending(endpoint) == ENODEV ? ENODEV : ECONNRESET);
    return 0;
}

static void *run_engine(void *unused)
{
    pthread_mutex_lock(&engine);
    for (;;) {
        while (signal_count == 0)
            pthread_cond_wait(&changed, &engine);
        int at = roll(signal_count);
        struct signal signal = signals[at];
        signals[at] = signals[--signal_count];
        current = signal.endpoint;
        current_word = signal.local;
        pthread_mutex_unlock(&engine);

        usleep(roll(LONGEST_DELAY_US));
        copy_up_to(current, signal.mark);
        if (signal.remote && !current->has_failed)
            copy(current, (struct piece){0, true, (char *)&signal.remote_value, signal.remote, 8});
        if (signal.local && !current->has_failed)
            __atomic_store_n((uint64_t *)signal.local, signal.local_value, __ATOMIC_RELEASE);

        pthread_mutex_lock(&engine);
        current = NULL;
        pthread_cond_broadcast(&changed);
    }
    return unused;
}

static void start_engine(void)
{
    start_thread(run_engine);
}

/* Drops the pending signals that would be written between `start` and `start + len`. The real driver would still
 * write them, but into pages that no process can see any more. */
void cancel_signals(struct endpoint *endpoint, const char *start, size_t len)
{
    pthread_mutex_lock(&engine);
    for (int at = signal_count - 1; at >= 0; at--)
        if (signals[at].endpoint == endpoint && (uintptr_t)signals[at].local - (uintptr_t)start < len)
            signals[at] = signals[--signal_count];
    while (current == endpoint && (uintptr_t)current_word - (uintptr_t)start < len)
        pthread_cond_wait(&changed, &engine);
    pthread_mutex_unlock(&engine);
}

static char *find_word(struct side *side, off_t offset)
{
    struct window window;
    errno = offset % 4 ? EINVAL : ENXIO;
    if (offset % 4 || !find_window(side, offset, &window) || window.len < sizeof(uint64_t))
        return NULL;
    errno = EACCES;
    return window.prot & SCIF_PROT_WRITE ? window.start : NULL;
}

int scif_fence_signal(int epd, off_t local, uint64_t local_value, off_t remote, uint64_t remote_value, int flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int places = SCIF_SIGNAL_LOCAL | SCIF_SIGNAL_REMOTE;
    struct signal signal = {connected(epd), 0, NULL, NULL, local_value, remote_value};
    if (scif_fence_mark(epd, flags & ~places, &signal.mark) != 0)
        return -1;
    int error = !(flags & places) ? EINVAL : strikes(INTERRUPT) ? EINTR : ending(signal.endpoint);
    if (error)
        FAIL(error);
    if ((flags & SCIF_SIGNAL_LOCAL && !(signal.local = find_word(signal.endpoint->own, local))) ||
        (flags & SCIF_SIGNAL_REMOTE && !(signal.remote = find_word(signal.endpoint->peer, remote))))
        return -1;
    pthread_once(&once, start_engine);
    pthread_mutex_lock(&engine);
    if (signal_count == SIGNALS)
        violation("too many signals are pending");
    signals[signal_count++] = signal;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&engine);
    return 0;
}
