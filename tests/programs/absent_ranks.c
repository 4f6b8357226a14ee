/* usage: absent_ranks [threads | unhelped | no_membarrier]
 *
 * One rank finishes transfers and collectives while all others stay outside MPI until it has. Each rank takes its turn,
 * and waits in three ways. With `unhelped` and `no_membarrier` the others come back after a while, since no deputy is
 * expected. */
// ranks: 2
// flags: -Wl,--no-as-needed -lm
#include "check.h"
#include "forms.h"
#include "refuse.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>

enum { LONG = 150001, BACKLOG = 3000, QUEUED = 40, UNHELPED_MS = 3, FIRST_UNHELPED_MS = 300 };
enum { BY_WAITING, BY_TESTING, BY_RARE_TESTS, WAYS };

static double out[2 * LONG], in[2 * LONG];
static MPI_Request requests[BACKLOG];
static MPI_Datatype spaced;
static pthread_t own_thread;
static int waiter, way, is_helped = 1;
/* How many parts the waiters have finished, in memory that all ranks share. */
static atomic_int *finished;
static int parts;

static double value(int owner, int at)
{
    return parts * 1e6 + owner * 3 + at;
}

static void begin(const char *name)
{
    part("%s, for rank %d in way %d", name, waiter, way);
    for (int at = 0; at < 2 * LONG; at++)
        out[at] = value(rank, at), in[at] = -1;
    MPI_Barrier(WORLD);
}

/* The waiter completes the requests. The others do so only afterwards, or if `is_needed`, after a while. */
static void complete(int count, int is_needed)
{
    parts++;
    /* The second part is the first that needs a deputy, and is given time enough to call for one. */
    int longest = is_helped && !is_needed ? -1 : parts == 2 ? FIRST_UNHELPED_MS : UNHELPED_MS;
    for (int ms = 0; rank != waiter && *finished < parts && ms != longest; ms++)
        usleep(1000);
    for (int is_done = 0; rank == waiter && way != BY_WAITING && !is_done;) {
        MPI_Testall(count, requests, &is_done, MPI_STATUSES_IGNORE);
        if (way == BY_RARE_TESTS)
            usleep(600);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (rank == waiter)
        *finished = parts;
    for (int at = 0; at < count; at++)
        if (requests[at] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[at]);
}

/* Checks `count` values that `owner` sent in the part that has just ended. */
static void expect(int owner, int count, int step_out, int step_in)
{
    for (int at = 0; at < count; at++)
        EXPECT(in[at * step_in] == value(owner, at * step_out) - 1e6, "value %d is wrong", at);
}

/* A message between the waiter and the next rank, in each direction, with gaps at either end. */
static void messages(void)
{
    int other = (waiter + 1) % ranks;
    for (int kind = 0; kind < 16; kind++) {
        int from = kind & 1 ? waiter : other, to = kind & 1 ? other : waiter;
        int step_out = kind & 2 ? 2 : 1, step_in = kind & 4 ? 2 : 1, is_persistent = kind & 8;
        begin(is_persistent ? "a persistent message" : "a message");
        MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_DOUBLE, spaced};
        requests[0] = MPI_REQUEST_NULL;
        if (rank == from)
            (is_persistent ? MPI_Ssend_init : MPI_Isend)(out, LONG, types[step_out], to, 0, WORLD, requests);
        if (rank == to)
            (is_persistent ? MPI_Recv_init : MPI_Irecv)(in, LONG, types[step_in], MPI_ANY_SOURCE, 0, WORLD, requests);
        if (is_persistent && requests[0] != MPI_REQUEST_NULL)
            MPI_Start(requests);
        complete(1, 0);
        if (rank == to)
            expect(from, LONG, step_out, step_in);
    }
    for (int from_waiter = 0; from_waiter < 2; from_waiter++) {
        int from = from_waiter ? waiter : other, to = from_waiter ? other : waiter, each = 100;
        begin("a backlog");
        for (int at = 0; at < BACKLOG && rank == from; at++)
            (at % 2 ? MPI_Isend : MPI_Ibsend)(out + at * each, each, MPI_DOUBLE, to, 0, WORLD, requests + at);
        for (int at = 0; at < BACKLOG && rank == to; at++)
            MPI_Irecv(in + at * each, each, MPI_DOUBLE, from, 0, WORLD, requests + at);
        complete(rank == from || rank == to ? BACKLOG : 0, 0);
        if (rank == to)
            expect(from, BACKLOG * each, 1, 1);
    }
    begin("a buffered message");
    requests[0] = MPI_REQUEST_NULL;
    if (rank == other)
        MPI_Bsend(out, LONG, MPI_DOUBLE, waiter, 0, WORLD);
    if (rank == waiter)
        MPI_Irecv(in, LONG, spaced, other, 0, WORLD, requests);
    complete(1, 0);
    if (rank == waiter)
        expect(other, LONG, 1, 2);
}

/* Checks `count` sums over the first `summed` ranks, of their values from `first` on. */
static void expect_sums(int summed, int first, int count)
{
    for (int at = 0; at < count; at++)
        EXPECT(in[at] == summed * (value(0, first + at) - 1e6) + 3 * summed * (summed - 1) / 2, "sum %d is wrong", at);
}

#define RUN(Name, name, ...)                               \
    do {                                                   \
        begin(#name);                                      \
        BEGIN(form, requests, Name, name, __VA_ARGS__);    \
        if (form == PERSISTENT)                            \
            MPI_Start(requests);                           \
        complete(1, 0);                                    \
    } while (0)

static void collectives(int form, int count)
{
    int each = count > 1 ? count / ranks : 1;
    RUN(Barrier, barrier, WORLD);
    RUN(Allreduce, allreduce, out, in, count, MPI_DOUBLE, MPI_SUM, WORLD);
    expect_sums(ranks, 0, count);
    RUN(Reduce, reduce, out, in, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
    expect_sums(ranks, 0, rank == 0 ? count : 0);
    RUN(Scan, scan, out, in, count, MPI_DOUBLE, MPI_SUM, WORLD);
    expect_sums(rank + 1, 0, count);
    RUN(Reduce_scatter_block, reduce_scatter_block, out, in, each, MPI_DOUBLE, MPI_SUM, WORLD);
    expect_sums(ranks, rank * each, each);
    RUN(Bcast, bcast, rank == 1 ? out : in, count, spaced, 1, WORLD);
    expect(1, rank == 1 ? 0 : count, 2, 2);
    RUN(Alltoall, alltoall, out, each, MPI_DOUBLE, in, each, spaced, WORLD);
    for (int at = 0; at < ranks * each; at++)
        EXPECT(in[2 * at] == value(at / each, rank * each + at % each) - 1e6, "value %d is wrong", at);
}

/* Many collectives wait in line on a new communicator, which forms its team meanwhile, and has been freed. */
static void queued(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    begin("a line of collectives");
    MPI_Ibarrier(comm, requests + QUEUED);
    for (int at = 0; at < QUEUED; at++)
        MPI_Ibcast((rank == 0 ? out : in) + at, 1, MPI_DOUBLE, 0, comm, requests + at);
    MPI_Ibarrier(comm, requests + QUEUED + 1);
    MPI_Comm_free(&comm);
    complete(QUEUED + 2, 0);
    expect(0, rank == 0 ? 0 : QUEUED, 1, 1);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type)
{
    EXPECT(pthread_equal(pthread_self(), own_thread) && *type == MPI_DOUBLE, "the deputy has called the program");
    for (int at = 0; at < *count; at++)
        ((double *)to)[at] += ((double *)from)[at];
}

/* Reductions that a deputy must leave to its rank: by the user's function, and in another rounding mode. */
static void left_alone(void)
{
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    begin("a user's operation");
    MPI_Iallreduce(out, in, LONG, MPI_DOUBLE, op, WORLD, requests);
    complete(1, 1);
    expect_sums(ranks, 0, LONG);
    MPI_Op_free(&op);

    begin("rounding up");
    for (int at = 0; at < LONG; at++)
        out[at] = rank == 0 ? 1 : 0x1p-80;
    fesetround(FE_UPWARD);
    MPI_Iallreduce(out, in, LONG, MPI_DOUBLE, MPI_SUM, WORLD, requests);
    complete(1, 1);
    fesetround(FE_TONEAREST);
    for (int at = 0; at < LONG; at++)
        EXPECT(in[at] > 1, "sum %d was rounded down", at);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    int provided, attached = 8 << 20;
    MPI_Init_thread(NULL, NULL, strcmp(mode, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    own_thread = pthread_self();
    is_helped = strcmp(mode, "unhelped") && strcmp(mode, "no_membarrier");
    if (!strcmp(mode, "no_membarrier"))
        refuse(SYS_membarrier, EPERM);

    MPI_Win window;
    MPI_Aint size;
    MPI_Win_allocate_shared(sizeof *finished, 1, MPI_INFO_NULL, WORLD, &finished, &window);
    *finished = 0;
    MPI_Win_shared_query(window, 0, &size, &provided, &finished);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    void *buffer = zeroed(attached);
    MPI_Buffer_attach(buffer, attached);

    for (int turn = 0; turn < WAYS; turn++) {
        waiter = turn % ranks, way = (turn + ranks) % WAYS;
        messages();
        collectives(IMMEDIATE + turn % 2, 1);
        collectives(PERSISTENT - turn % 2, LONG);
        queued();
        left_alone();
    }
    MPI_Buffer_detach(&buffer, &attached);
    free(buffer);
    MPI_Type_free(&spaced);
    MPI_Win_free(&window);
    return finish("absent_ranks");
}
