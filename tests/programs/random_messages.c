/* usage: random_messages SEED ROUNDS [local | threads | session | late]
 *
 * Rounds of messages by every kind of send, receive, probe and completion, with wildcards and derived types, on
 * intra- and intercommunicators. All ranks draw the same plan, and MPI_Unpack says what each buffer must hold.
 * `local` adds what ob1 gets wrong: cancelled sends and truncation. `threads` runs three plans at once.
 * `session` makes the intracommunicators from a Session's group, and `late` also has that Session turn threads on.
 * NO_MATCHED_PROBES in the environment is for mtl/ofi, whose MPI_Mrecv leaves a type with gaps unfilled. */
// ranks: 4
#include "random_types.h"

#include <pthread.h>

enum { MOST = 40, COMMS = 4, THREADS = 3, TAGS = 3, UNUSED_TAG = 99, GUARD = 0x5a, ATTACHED = 96 << 20 };
enum { STANDARD, SYNCHRONOUS, BUFFERED, READY, MODES };
enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
enum { ANY_SOURCE = 1, ANY_TAG = 2 };

typedef struct {
    int from, to, tag, bytes, mode, form;
    MPI_Datatype type;
    int is_received;
} Message;

typedef struct {
    uint8_t *data;
    MPI_Datatype type;
    int count, room;
    size_t span;
} Buffer;

typedef struct {
    /* Two random states: `common` is the same on all ranks and draws the plan, and `own` draws this rank's private
     * choices. */
    uint64_t common, own;
    MPI_Comm comms[COMMS], comm;
    int round, count, wildcards;
    Message messages[MOST];
    /* The rank in WORLD of each rank of the remote group. */
    int members[64], size;
} Plan;

static MPI_Datatype types[TYPES];
static int rounds, is_local;
#if OMPI_MAJOR_VERSION >= 5
static MPI_Session session;
#endif

static MPI_Datatype any_type(uint64_t *state)
{
    return types[below(state, 2) ? 0 : below(state, TYPES)];
}

static int size_of(MPI_Datatype type)
{
    int size;
    MPI_Type_size(type, &size);
    return size;
}

/* Makes a buffer of `type` that holds at least `bytes`, and fills the first `filled` of them with the pattern
 * `seed`. */
static Buffer make_buffer(MPI_Datatype type, int bytes, int filled, int seed)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    int count = (bytes + size_of(type) - 1) / size_of(type), position = 0;
    Buffer buffer = {NULL, type, count, count * size_of(type), count * extent + 64};
    buffer.data = memset(zeroed(buffer.span), GUARD, buffer.span);
    if (filled > 0 && count > 0) {
        uint8_t *packed = memset(zeroed(buffer.room), GUARD, buffer.room);
        fill(packed, filled < buffer.room ? filled : buffer.room, seed);
        MPI_Unpack(packed, buffer.room, &position, buffer.data, count, type, MPI_COMM_SELF);
        free(packed);
    }
    return buffer;
}

static int rank_in(const Plan *plan, int member)
{
    for (int at = 0; at < plan->size; at++)
        if (plan->members[at] == member)
            return at;
    return -1;
}

static void draw(Plan *plan)
{
    static const int longest[] = {1, 60, 60, 1000, 6000, 70000, 300000};
    uint64_t *state = &plan->common;
    int which = below(state, ranks > 1 ? COMMS : COMMS - 1), is_posted_first = plan->round % 2;
    MPI_Group group, world;
    plan->comm = plan->comms[which];
    (which == COMMS - 1 ? MPI_Comm_remote_group : MPI_Comm_group)(plan->comm, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &plan->size);
    for (int at = 0; at < plan->size; at++)
        MPI_Group_translate_ranks(group, 1, &at, world, &plan->members[at]);
    MPI_Group_free(&group);
    MPI_Group_free(&world);

    plan->count = 0;
    for (int left = below(state, MOST); left > 0; left--) {
        Message message = {.from = below(state, ranks)};
        message.to = below(state, ranks), message.tag = below(state, TAGS), message.type = any_type(state);
        message.bytes = below(state, longest[below(state, COUNT(longest))]) / size_of(message.type) * size_of(message.type);
        message.mode = below(state, is_posted_first ? MODES : READY), message.form = below(state, FORMS);
        if (!is_posted_first && message.form == BLOCKING && message.mode != BUFFERED)
            message.form = NONBLOCKING;
        int sender = message.from == rank ? message.to : message.from;
        if ((message.from == rank || message.to == rank) && rank_in(plan, sender) >= 0)
            plan->messages[plan->count++] = message;
    }
    plan->wildcards = below(&plan->own, 4);
}

static int seed_of(const Plan *plan, const Message *message)
{
    int earlier = 0;
    for (const Message *other = plan->messages; other < message; other++)
        earlier += other->from == message->from && other->to == message->to;
    return (plan->round * 64 + message->from) * MOST + earlier;
}

static void start_send(const Plan *plan, const Message *message, Buffer *buffer, MPI_Request *request)
{
    static __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static __typeof__(MPI_Isend) *const others[][MODES] = {
        [NONBLOCKING] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
        [PERSISTENT] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init}};
    *buffer = make_buffer(message->type, message->bytes, message->bytes, seed_of(plan, message));
    int to = rank_in(plan, message->to), error;
    /* The program may free a type that is in use. */
    MPI_Datatype type;
    MPI_Type_dup(buffer->type, &type);
    *request = MPI_REQUEST_NULL;
    if (message->form == BLOCKING)
        error = blocking[message->mode](buffer->data, buffer->count, type, to, message->tag, plan->comm);
    else
        error = others[message->form][message->mode](buffer->data, buffer->count, type, to, message->tag, plan->comm, request);
    MPI_Type_free(&type);
    CHECK(!error && (message->form != PERSISTENT || !MPI_Start(request)), "a send failed");
    if (message->form == BLOCKING)
        memset(buffer->data, 0, buffer->span);
}

/* Completes all the requests by a randomly chosen wait or test call, and frees the persistent ones. */
static void complete(Plan *plan, int count, MPI_Request *requests, MPI_Status *statuses)
{
    int call = below(&plan->own, 6), done = 0, indices[MOST], error = 0;
    MPI_Status some[MOST];
    if (call == 0)
        error = MPI_Waitall(count, requests, statuses);
    while (call == 1 && !done)
        error |= MPI_Testall(count, requests, &done, statuses);
    for (int at = count - 1; call == 2 && at >= 0; at--)
        error |= MPI_Wait(&requests[at], &statuses[at]);
    while (call == 3 && (error |= MPI_Waitany(count, requests, &done, some), done != MPI_UNDEFINED))
        statuses[done] = some[0];
    while (call >= 4 && done != MPI_UNDEFINED) {
        error |= (call == 4 ? MPI_Waitsome : MPI_Testsome)(count, requests, &done, indices, some);
        for (int at = 0; at < done; at++)
            statuses[indices[at]] = some[at];
    }
    CHECK(!error, "completion %d failed", call);
    for (int at = 0; at < count; at++)
        if (requests[at] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[at]);
}

/* Receives are checked in the order in which they were matched, so each must have the oldest message that fits. */
static void check(Plan *plan, Buffer buffer, const MPI_Status *status, int error)
{
    Message *message = plan->messages;
    int from = plan->members[status->MPI_SOURCE], class, elements;
    for (; message < plan->messages + plan->count; message++)
        if (!message->is_received && message->to == rank && message->from == from &&
            (plan->wildcards & ANY_TAG || message->tag == status->MPI_TAG))
            break;
    CHECK(message < plan->messages + plan->count && message->tag == status->MPI_TAG,
          "round %d: tag %d from %d is out of turn", plan->round, status->MPI_TAG, from);
    message->is_received = 1;
    MPI_Error_class(error, &class);
    MPI_Get_count(status, MPI_BYTE, &elements);
    CHECK(message->bytes > buffer.room ? class == MPI_ERR_TRUNCATE : !class && elements == message->bytes,
          "round %d: %d bytes into %d gave %d and class %d", plan->round, message->bytes, buffer.room, elements, class);
    Buffer right = make_buffer(buffer.type, buffer.room, message->bytes, seed_of(plan, message));
    CHECK(!memcmp(buffer.data, right.data, buffer.span), "round %d: %d bytes arrived wrong", plan->round, message->bytes);
    free(right.data);
    free(buffer.data);
}

/* Puts the messages for this rank in a random order, and returns their number and the length of the longest. */
static int shuffle(Plan *plan, const Message **order, int *longest)
{
    int count = *longest = 0;
    for (const Message *message = plan->messages; message < plan->messages + plan->count; message++) {
        if (message->to == rank) {
            int place = below(&plan->own, count + 1);
            order[count] = message;
            order[count++] = order[place];
            order[place] = message;
            *longest = message->bytes > *longest ? message->bytes : *longest;
        }
    }
    return count;
}

static void name(const Plan *plan, const Message *message, int *source, int *tag)
{
    *source = plan->wildcards & ANY_SOURCE ? MPI_ANY_SOURCE : rank_in(plan, message->from);
    *tag = plan->wildcards & ANY_TAG ? MPI_ANY_TAG : message->tag;
}

static void receive_late(Plan *plan, const Message *like, int longest)
{
    int source, tag, way = below(&plan->own, getenv("NO_MATCHED_PROBES") ? 3 : 5), is_found = 0, bytes = longest, error;
    MPI_Status status;
    MPI_Message handle;
    MPI_Request request;
    name(plan, like, &source, &tag);
    if (way == 1)
        MPI_Probe(source, tag, plan->comm, &status);
    if (way == 3)
        MPI_Mprobe(source, tag, plan->comm, &handle, &status);
    while (way == 2 && !is_found)
        MPI_Iprobe(source, tag, plan->comm, &is_found, &status);
    while (way == 4 && !is_found)
        MPI_Improbe(source, tag, plan->comm, &is_found, &handle, &status);
    if (way > 0) {
        source = status.MPI_SOURCE, tag = status.MPI_TAG;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
    }
    Buffer buffer = make_buffer(any_type(&plan->own), is_local && !below(&plan->own, 8) ? bytes / 2 : bytes, 0, 0);
    if (way < 3)
        error = MPI_Recv(buffer.data, buffer.count, buffer.type, source, tag, plan->comm, &status);
    else if (way == 3)
        error = MPI_Mrecv(buffer.data, buffer.count, buffer.type, &handle, &status);
    else
        MPI_Imrecv(buffer.data, buffer.count, buffer.type, &handle, &request), error = MPI_Wait(&request, &status);
    check(plan, buffer, &status, error);
}

/* Starts operations that no peer ever matches, and cancels them. */
static void start_and_cancel(Plan *plan)
{
    MPI_Request request;
    MPI_Status status;
    int word = 0, is_cancelled, peer = below(&plan->own, plan->size);
    if (is_local && below(&plan->own, 2))
        MPI_Issend(&word, 1, MPI_INT, peer, UNUSED_TAG + 1, plan->comm, &request);
    else
        MPI_Irecv(&word, 1, MPI_INT, below(&plan->own, 2) ? peer : MPI_ANY_SOURCE, UNUSED_TAG, plan->comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled, "round %d: a request was not cancelled", plan->round);
}

static void run_round(Plan *plan)
{
    const Message *order[MOST];
    Buffer in[MOST], out[MOST];
    MPI_Request receives[MOST], sends[MOST];
    MPI_Status statuses[MOST];
    int longest, source, tag, sent = 0, count = shuffle(plan, order, &longest), posted = plan->round % 2 ? count : 0;
    for (int at = 0; at < posted; at++) {
        int is_persistent = below(&plan->own, 2);
        name(plan, order[at], &source, &tag);
        in[at] = make_buffer(any_type(&plan->own), longest, 0, 0);
        (is_persistent ? MPI_Recv_init : MPI_Irecv)(in[at].data, in[at].count, in[at].type, source, tag, plan->comm, &receives[at]);
        if (is_persistent)
            MPI_Start(&receives[at]);
    }
    MPI_Barrier(plan->comms[0]);
    for (const Message *message = plan->messages; message < plan->messages + plan->count; message++)
        if (message->from == rank)
            start_send(plan, message, &out[sent], &sends[sent]), sent++;
    complete(plan, posted, receives, statuses);
    for (int at = 0; at < count; at++)
        posted ? check(plan, in[at], &statuses[at], MPI_SUCCESS) : receive_late(plan, order[at], longest);
    complete(plan, sent, sends, statuses);
    while (sent > 0)
        free(out[--sent].data);
    MPI_Barrier(plan->comms[0]);
    start_and_cancel(plan);
    MPI_Barrier(plan->comms[0]);
}

static void *run(void *argument)
{
    Plan *plan = argument;
    for (plan->round = 0; plan->round < rounds; plan->round++) {
        draw(plan);
        run_round(plan);
    }
    return NULL;
}

/* Makes four communicators: all ranks, all ranks in reverse, each half, and an intercommunicator between the even
 * and the odd ranks. */
/* Returns a communicator of all ranks that is made from the group of a new Session. */
static MPI_Comm from_session(int has_threads)
{
    MPI_Comm all = MPI_COMM_NULL;
#if OMPI_MAJOR_VERSION >= 5
    MPI_Info info;
    MPI_Group group;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", has_threads ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SINGLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &all);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
#endif
    CHECK(all != MPI_COMM_NULL, "there is no Session, %s threads", has_threads ? "with" : "without");
    return all;
}

static void make_comms(MPI_Comm all, MPI_Comm *comms)
{
    int half = rank >= (ranks + 1) / 2;
    MPI_Comm_dup(all, &comms[0]);
    MPI_Comm_split(all, 0, -rank, &comms[1]);
    MPI_Comm_split(all, half, rank, &comms[2]);
    if (ranks > 1) {
        MPI_Comm alternate;
        MPI_Comm_split(WORLD, rank % 2, rank, &alternate);
        MPI_Intercomm_create(alternate, 0, WORLD, 1 - rank % 2, 0, &comms[3]);
        MPI_Comm_free(&alternate);
    }
}

int main(int count, char **arguments)
{
    static Plan plans[THREADS];
    pthread_t threads[THREADS];
    const char *mode = count > 3 ? arguments[3] : "";
    int is_late = !strcmp(mode, "late"), has_threads = is_late || !strcmp(mode, "threads"), provided, seed = atoi(arguments[1]);
    rounds = atoi(arguments[2]), is_local = !strcmp(mode, "local");
    MPI_Init_thread(NULL, NULL, has_threads && !is_late ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(zeroed(ATTACHED), ATTACHED);
    make_types(seed, MPI_2INT, types);
    MPI_Comm all = is_late || !strcmp(mode, "session") ? from_session(is_late) : WORLD;
    for (int at = 0; at < THREADS; at++) {
        plans[at].common = seed * THREADS + at, plans[at].own = plans[at].common * 64 + rank;
        make_comms(all, plans[at].comms);
    }
    for (int at = 1; has_threads && at < THREADS; at++)
        pthread_create(&threads[at], NULL, run, &plans[at]);
    run(&plans[0]);
    for (int at = 1; has_threads && at < THREADS; at++)
        pthread_join(threads[at], NULL);
    MPI_Buffer_detach(&(void *){NULL}, &provided);
#if OMPI_MAJOR_VERSION >= 5
    if (all != WORLD) {
        for (int at = 0; at < THREADS * (COMMS - 1); at++)
            MPI_Comm_free(&plans[at % THREADS].comms[at / THREADS]);
        MPI_Comm_free(&all);
        MPI_Session_finalize(&session);
    }
#endif
    return finish("random_messages");
}
