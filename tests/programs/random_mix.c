/* usage: random_mix SECONDS SEED
 * Two threads on each rank go through a seeded mix of operations, sizes and datatypes, and check every byte. */
// ranks: 3
#include "check.h"

#include <pthread.h>

enum { THREADS = 2, LARGEST = 1 << 20, ROOM = 3 * LARGEST, BURST = 8, GAP = 0x5a, KINDS = 6 };

struct worker {
    MPI_Comm comm;
    MPI_Win win;
    uint8_t *out, *in, *exposed;
    /* This random state is the same on every rank, so all ranks draw the same operations. */
    uint64_t state;
    long rounds;
};

static double seconds;

static int roll(struct worker *worker, int sides)
{
    worker->state = worker->state * 6364136223846793005u + 1442695040888963407u;
    return (int)((worker->state >> 33) % sides);
}

/* Describes a buffer of `blocks` blocks of `block` bytes each, whose starts are `stride` apart. */
struct layout {
    int blocks, block, stride, span;
    MPI_Datatype type;
};

static struct layout lay_out(struct worker *worker, int blocks, int block)
{
    struct layout layout = {blocks, block, block + (roll(worker, 2) ? 0 : roll(worker, block + 1)), 0, 0};
    layout.span = blocks * layout.stride + 1;
    MPI_Type_vector(blocks, block, layout.stride, MPI_BYTE, &layout.type);
    MPI_Type_commit(&layout.type);
    return layout;
}

static uint8_t expected(struct layout layout, int at, int seed)
{
    int block = layout.stride ? at / layout.stride : layout.blocks, within = at - block * layout.stride;
    return block < layout.blocks && within < layout.block ? pattern(block * layout.block + within, seed) : GAP;
}

static void spread(uint8_t *data, struct layout layout, int seed)
{
    for (int at = 0; at < layout.span; at++)
        data[at] = expected(layout, at, seed);
}

static void compare(const uint8_t *data, struct layout layout, int seed, const char *what)
{
    for (int at = 0; at < layout.span; at++)
        CHECK(data[at] == expected(layout, at, seed), "%s: byte %d of %d is wrong", what, at, layout.span);
}

static void send_burst(struct worker *worker, struct layout here, struct layout there, int to, int from, int seed)
{
    MPI_Request requests[BURST];
    int count = 1 + roll(worker, BURST);
    count = count * here.span > ROOM ? 1 : count;
    for (int at = 0; at < count; at++) {
        uint8_t *message = worker->out + at * here.span;
        spread(message, here, seed + rank + at);
        (roll(worker, 4) ? MPI_Isend : MPI_Issend)(message, 1, here.type, to, 0, worker->comm, &requests[at]);
    }
    for (int at = 0; at < count; at++) {
        memset(worker->in, GAP, there.span);
        MPI_Recv(worker->in, 1, there.type, MPI_ANY_SOURCE, MPI_ANY_TAG, worker->comm, MPI_STATUS_IGNORE);
        compare(worker->in, there, seed + from + at, "message");
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void put_and_get(struct worker *worker, struct layout here, struct layout there, int to, int from, int seed)
{
    int offset = roll(worker, 64);
    spread(worker->out, here, seed + rank);
    memset(worker->exposed + offset, GAP, there.span);
    memset(worker->in, GAP, here.span);
    MPI_Barrier(worker->comm);
    MPI_Put(worker->out, 1, here.type, to, offset, 1, there.type, worker->win);
    MPI_Win_flush(to, worker->win);
    MPI_Get(worker->in, 1, here.type, to, offset, 1, there.type, worker->win);
    MPI_Win_flush(to, worker->win);
    compare(worker->in, here, seed + rank, "get");
    MPI_Barrier(worker->comm);
    compare(worker->exposed + offset, there, seed + from, "put");
}

static void add_up(struct worker *worker, int count, int owner)
{
    int64_t *addends = (int64_t *)worker->out, *sums = (int64_t *)worker->exposed, ticket = -1, tickets;
    for (int at = 0; at < count; at++)
        addends[at] = (int64_t)at * (rank + 1);
    memset(sums, 0, (count + 1) * sizeof *sums);
    MPI_Barrier(worker->comm);
    MPI_Accumulate(addends, count, MPI_INT64_T, owner, sizeof *sums, count, MPI_INT64_T, MPI_SUM, worker->win);
    MPI_Fetch_and_op(&(int64_t){1}, &ticket, MPI_INT64_T, owner, 0, MPI_SUM, worker->win);
    MPI_Win_flush(owner, worker->win);
    MPI_Allreduce(&(int64_t){1 << ticket}, &tickets, 1, MPI_INT64_T, MPI_BOR, worker->comm);
    CHECK(tickets == (1 << ranks) - 1, "the tickets are %#lx", (long)tickets);
    for (int at = 0; rank == owner && at < count; at++)
        CHECK(sums[1 + at] == (int64_t)at * ranks * (ranks + 1) / 2, "sum %d of %d is wrong", at, count);
}

static void broadcast(struct worker *worker, struct layout layout, int root, int seed)
{
    memset(worker->in, GAP, layout.span);
    if (rank == root)
        spread(worker->in, layout, seed);
    MPI_Bcast(worker->in, 1, layout.type, root, worker->comm);
    compare(worker->in, layout, seed, "broadcast");
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    double began = MPI_Wtime();
    for (int goes_on = 1; goes_on; worker->rounds++) {
        int bytes = roll(worker, 2 << roll(worker, 20)), blocks = 1 + roll(worker, 1 << roll(worker, 9));
        int hops = roll(worker, ranks), to = (rank + hops) % ranks, from = (rank + ranks - hops) % ranks;
        int seed = roll(worker, 1 << 20), kind = roll(worker, KINDS);
        struct layout here = lay_out(worker, blocks, bytes / blocks);
        struct layout there = lay_out(worker, blocks, bytes / blocks);
        if (kind < 2)
            send_burst(worker, here, there, to, from, seed);
        else if (kind < 4)
            put_and_get(worker, here, there, to, from, seed);
        else if (kind == 4)
            add_up(worker, 1 + bytes / 64, hops);
        else
            broadcast(worker, here, hops, seed);
        MPI_Type_free(&here.type);
        MPI_Type_free(&there.type);
        goes_on = MPI_Wtime() - began < seconds;
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, worker->comm);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(count == 3 && level == MPI_THREAD_MULTIPLE, "usage: random_mix SECONDS SEED");
    seconds = atof(arguments[1]);

    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++) {
        struct worker *worker = &workers[at];
        *worker = (struct worker){.out = zeroed(ROOM), .in = zeroed(ROOM), .exposed = zeroed(ROOM),
                                  .state = THREADS * atol(arguments[2]) + at};
        MPI_Comm_dup(WORLD, &worker->comm);
        MPI_Win_create(worker->exposed, ROOM, 1, MPI_INFO_NULL, worker->comm, &worker->win);
        MPI_Win_lock_all(0, worker->win);
    }
    for (int at = 0; at < THREADS; at++)
        pthread_create(&threads[at], NULL, work, &workers[at]);
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);
    for (int at = 0; at < THREADS; at++) {
        MPI_Win_unlock_all(workers[at].win);
        MPI_Win_free(&workers[at].win);
    }
    if (rank == 0)
        printf("%ld rounds\n", workers[0].rounds + workers[1].rounds);
    return finish("random_mix");
}
