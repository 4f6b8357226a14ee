/* Makes many kinds of call, and writes down what it knows that they have moved. Each rank leaves the file made.RANK, with
 * a line `call NAME COUNT SENT RECEIVED` for each function, and a line `pair RANK SENT FETCHED` for each peer. */
// ranks: 3
// cores: shared
#include "check.h"

enum { ROOM = 1 << 21, MOST_RANKS = 256, ROUNDS = 30 };

static struct {
    const char *name;
    long count, sent, received;
} calls[64];
static long pairs[MOST_RANKS][2];
static char out[ROOM], in[ROOM];
static int next, previous;
static MPI_Request requests[2];

static void note(const char *name, long sent, long received)
{
    int at = 0;
    while (calls[at].name && strcmp(calls[at].name, name) != 0)
        at++;
    calls[at].name = name, calls[at].count++, calls[at].sent += sent, calls[at].received += received;
}

#define MADE(sent, received, name, ...) (MPI_##name(__VA_ARGS__), note("MPI_" #name, sent, received))
#define CALL(name, ...) MADE(0, 0, name, __VA_ARGS__)
#define TO_NEXT(sent, received, ...) (pairs[next][0] += sent, MADE(sent, received, __VA_ARGS__))
#define NONE MPI_STATUS_IGNORE

static void messages(int len)
{
    MADE(0, len, Irecv, in, ROOM, MPI_CHAR, previous, 0, WORLD, requests);
    TO_NEXT(len, 0, Send, out, len, MPI_CHAR, next, 0, WORLD);
    CALL(Wait, requests, NONE);

    TO_NEXT(len, 0, Issend, out, len, MPI_CHAR, next, 1, WORLD, requests);
    CALL(Probe, previous, 1, WORLD, NONE);
    MADE(0, len, Recv, in, ROOM, MPI_CHAR, MPI_ANY_SOURCE, 1, WORLD, NONE);
    for (int is_done = 0; !is_done;)
        CALL(Test, requests, &is_done, NONE);

    TO_NEXT(len, len, Sendrecv, out, len, MPI_CHAR, next, 2, in, ROOM, MPI_CHAR, previous, 2, WORLD, NONE);
    int to = next ? next : MPI_PROC_NULL, from = rank ? previous : MPI_PROC_NULL;
    TO_NEXT((next ? len : 0), (rank ? len : 0), Sendrecv, out, len, MPI_CHAR, to, 3, in, len, MPI_CHAR, from, 3, WORLD, NONE);

    MPI_Message message;
    TO_NEXT(len, 0, Isend, out, len, MPI_CHAR, next, 4, WORLD, requests);
    CALL(Mprobe, previous, 4, WORLD, &message, NONE);
    MADE(0, len, Imrecv, in, ROOM, MPI_CHAR, &message, requests + 1);
    CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
}

static void persistent(void)
{
    MPI_Datatype strided;
    MPI_Type_vector(5, 1, 3, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    CALL(Send_init, out, 2, strided, next, 5, WORLD, requests);
    CALL(Recv_init, in, ROOM, MPI_CHAR, previous, 5, WORLD, requests + 1);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Startall(2, requests);
        note("MPI_Start", 80, 0), note("MPI_Start", 0, 80), pairs[next][0] += 80;
        CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(requests), MPI_Request_free(requests + 1);
#if OMPI_MAJOR_VERSION >= 5
    CALL(Allreduce_init, out, in, 3, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
    MADE(12, 12, Start, requests);
    CALL(Wait, requests, NONE);
    MPI_Request_free(requests);
    CALL(Psend_init, out, 2, 5000, MPI_CHAR, next, 6, WORLD, MPI_INFO_NULL, requests);
    CALL(Precv_init, in, 2, 5000, MPI_CHAR, previous, 6, WORLD, MPI_INFO_NULL, requests + 1);
    TO_NEXT(10000, 0, Start, requests);
    MADE(0, 10000, Start, requests + 1);
    CALL(Pready, 0, requests[0]), CALL(Pready, 1, requests[0]);
    CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(requests), MPI_Request_free(requests + 1);
#endif
}

static void collectives(int len)
{
    int is_root = rank == 1;
    CALL(Barrier, WORLD);
    MADE(is_root * len, !is_root * len, Bcast, in, len, MPI_CHAR, 1, WORLD);
    MADE(4 * len, 4 * len, Allreduce, out, in, len, MPI_INT, MPI_SUM, WORLD);
    MADE(len, is_root * len, Reduce, out, in, len, MPI_BYTE, MPI_BOR, 1, WORLD);
    MADE(len, ranks * len, Allgather, out, len, MPI_CHAR, in, len, MPI_CHAR, WORLD);
    MADE(len, is_root * ranks * len, Gather, out, len, MPI_CHAR, in, len, MPI_CHAR, 1, WORLD);
    pairs[1][0] += !is_root * len;
    MADE(ranks * len, ranks * len, Ialltoall, out, len, MPI_CHAR, in, len, MPI_CHAR, WORLD, requests);
    for (int peer = 0; peer < ranks; peer++)
        pairs[peer][0] += (peer != rank) * len;
    MADE(4, 4, Iallreduce, out + ROOM - 4, in + ROOM - 4, 1, MPI_INT, MPI_MAX, WORLD, requests + 1);
    CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
}

/* The ranks of the window are in reverse, so a target's number is not its number in the job. */
static void windows(void)
{
    MPI_Comm reversed;
    MPI_Win win;
    void *base;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    CALL(Win_allocate, 4096, 1, MPI_INFO_NULL, reversed, &base, &win);
    int target = ranks - 1 - next;
    for (int round = 0; round < ROUNDS; round++) {
        CALL(Win_lock, MPI_LOCK_EXCLUSIVE, target, 0, win);
        TO_NEXT(100, 0, Put, out, 100, MPI_CHAR, target, 0, 100, MPI_CHAR, win);
        MADE(0, 300, Get, in, 300, MPI_CHAR, target, 1024, 300, MPI_CHAR, win);
        TO_NEXT(8, 8, Fetch_and_op, out, in + 512, MPI_LONG, target, 2048, MPI_SUM, win);
        pairs[next][1] += 308;
        CALL(Win_flush, target, win);
        for (int again = 0; again < 7 * round; again++)
            CALL(Win_flush_local, target, win);
        CALL(Win_unlock, target, win);
    }
    CALL(Win_free, &win);
    MPI_Comm_free(&reversed);
}

int main(void)
{
    start();
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    const int lens[] = {0, 8, 5000, 1 << 20};
    for (int at = 0; at < COUNT(lens); at++)
        messages(lens[at]);
    persistent();
    for (int round = 1; round <= ROUNDS; round++)
        collectives(round * round);
    windows();

    char name[32];
    sprintf(name, "made.%d", rank);
    FILE *file = fopen(name, "w");
    note("MPI_Barrier", 0, 0);
    for (int at = 0; calls[at].name; at++)
        fprintf(file, "call %s %ld %ld %ld\n", calls[at].name, calls[at].count, calls[at].sent, calls[at].received);
    for (int peer = 0; peer < ranks; peer++)
        fprintf(file, "pair %d %ld %ld\n", peer, pairs[peer][0], pairs[peer][1]);
    fclose(file);
    return finish("profiled");
}
