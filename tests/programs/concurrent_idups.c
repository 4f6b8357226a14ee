/* Several MPI_Comm_idup calls that are under way on one communicator all end, and each gives all ranks the same new
 * one. An argument names what else goes on; Open MPI alone hangs or errs by chance in `together`, and is sure
 * to in the others. A first argument of `intra` leaves the intercommunicators out. */
// ranks: 4
#include "check.h"

enum { COPIES = 4, ROUNDS = 2, MOST_RANKS = 16 };

static int peers(MPI_Comm comm)
{
    int is_inter, count;
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &count);
    return count;
}

static int rank_in(MPI_Comm comm)
{
    int own;
    MPI_Comm_rank(comm, &own);
    return own;
}

/* Receives in the opposite order of sending, so that two copies with one context would swap their messages. */
static void check_and_free(MPI_Comm copies[COPIES])
{
    int numbers[COPIES], sent = 0;
    MPI_Request sends[COPIES * MOST_RANKS];
    for (int copy = 0; copy < COPIES; copy++) {
        numbers[copy] = copy;
        for (int peer = 0; peer < peers(copies[copy]); peer++)
            MPI_Isend(&numbers[copy], 1, MPI_INT, peer, 0, copies[copy], &sends[sent++]);
    }
    for (int copy = COPIES - 1; copy >= 0; copy--)
        for (int peer = 0; peer < peers(copies[copy]); peer++) {
            int number;
            MPI_Recv(&number, 1, MPI_INT, peer, 0, copies[copy], MPI_STATUS_IGNORE);
            CHECK(number == copy, "copy %d got the message that %d sent on copy %d", copy, peer, number);
        }
    MPI_Waitall(sent, sends, MPI_STATUSES_IGNORE);
    for (int copy = 0; copy < COPIES; copy++) {
        MPI_Barrier(copies[copy]);
        MPI_Comm_free(&copies[copy]);
    }
}

/* All ranks start all copies, with messages from the first rank between them, and then wait. */
static void together(MPI_Comm parent, MPI_Comm copies[COPIES])
{
    int numbers[COPIES], received[COPIES], started = 0;
    MPI_Request requests[COPIES * (MOST_RANKS + 2)];
    for (int copy = 0; copy < COPIES; copy++) {
        numbers[copy] = copy;
        MPI_Comm_idup(parent, &copies[copy], &requests[started++]);
        for (int peer = 0; rank_in(parent) == 0 && peer < peers(parent); peer++)
            MPI_Isend(&numbers[copy], 1, MPI_INT, peer, copy, parent, &requests[started++]);
        MPI_Irecv(&received[copy], 1, MPI_INT, 0, copy, parent, &requests[started++]);
    }
    MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    for (int copy = 0; copy < COPIES; copy++)
        CHECK(received[copy] == copy, "message %d holds %d", copy, received[copy]);
}

/* The first rank ends each copy before it starts the next, while the others start all at once. */
static void staggered(MPI_Comm parent, MPI_Comm copies[COPIES])
{
    MPI_Request requests[COPIES];
    for (int copy = 0; copy < COPIES; copy++) {
        MPI_Comm_idup(parent, &copies[copy], &requests[copy]);
        if (rank_in(parent) == 0)
            MPI_Wait(&requests[copy], MPI_STATUS_IGNORE);
    }
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
}

/* The first rank starts all copies before the others start any, so no call may wait for them. */
static void ahead(MPI_Comm parent, MPI_Comm copies[COPIES])
{
    MPI_Request requests[COPIES];
    if (rank != 0)
        MPI_Barrier(WORLD);
    for (int copy = 0; copy < COPIES; copy++)
        MPI_Comm_idup(parent, &copies[copy], &requests[copy]);
    if (rank == 0)
        MPI_Barrier(WORLD);
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
}

/* A non-blocking reduction and a blocking copy follow a copy that only the first rank has ended. */
static void mixed(MPI_Comm parent, MPI_Comm copies[COPIES])
{
    for (int copy = 0; copy < COPIES; copy += 2) {
        int term = 1000, sum;
        MPI_Request requests[2];
        MPI_Comm_idup(parent, &copies[copy], &requests[0]);
        if (rank_in(parent) == 0)
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Iallreduce(&term, &sum, 1, MPI_INT, MPI_SUM, parent, &requests[1]);
        MPI_Comm_dup(parent, &copies[copy + 1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(sum == term * peers(parent), "the sum is %d, not %d", sum, term * peers(parent));
    }
}

/* Each copy has a parent of its own. The first rank takes them one by one, in the opposite order to the others. */
static void crossed(MPI_Comm parent, MPI_Comm copies[COPIES])
{
    MPI_Comm parents[COPIES];
    MPI_Request requests[COPIES];
    for (int copy = 0; copy < COPIES; copy++)
        MPI_Comm_dup(parent, &parents[copy]);
    for (int turn = 0; turn < COPIES; turn++) {
        int copy = rank_in(parent) == 0 ? COPIES - 1 - turn : turn;
        MPI_Comm_idup(parents[copy], &copies[copy], &requests[copy]);
        if (rank_in(parent) == 0)
            MPI_Wait(&requests[copy], MPI_STATUS_IGNORE);
    }
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
    for (int copy = 0; copy < COPIES; copy++)
        MPI_Comm_free(&parents[copy]);
}

static const struct {
    const char *name;
    void (*make)(MPI_Comm parent, MPI_Comm copies[COPIES]);
} WAYS[] = {{"together", together}, {"ahead", ahead}, {"staggered", staggered}, {"mixed", mixed}, {"crossed", crossed}};

/* Copies the world, the two sides of each cut through it, and the intercommunicator between those. */
static void copy_parents(int way, int is_intra)
{
    for (int cut = 1; cut < ranks; cut++) {
        int is_low = rank < cut;
        MPI_Comm parents[3] = {WORLD}, copies[COPIES];
        MPI_Comm_split(WORLD, is_low, rank, &parents[1]);
        MPI_Intercomm_create(parents[1], 0, WORLD, is_low ? cut : 0, COPIES, &parents[2]);
        for (int parent = 0; parent < COUNT(parents) - is_intra; parent++) {
            WAYS[way].make(parents[parent], copies);
            check_and_free(copies);
        }
        MPI_Comm_free(&parents[2]);
        MPI_Comm_free(&parents[1]);
    }
}

int main(int argc, char **argv)
{
    start();
    CHECK(ranks <= MOST_RANKS, "at most %d ranks can take part", MOST_RANKS);
    int chosen = 0, is_intra = argc > 1 && strcmp(argv[1], "intra") == 0;
    argc -= is_intra, argv += is_intra;
    for (int way = 0; way < COUNT(WAYS); way++) {
        int is_chosen = argc == 1;
        for (int at = 1; at < argc; at++)
            is_chosen |= strcmp(argv[at], WAYS[way].name) == 0;
        chosen += is_chosen;
        for (int round = 0; is_chosen && round < ROUNDS; round++)
            copy_parents(way, is_intra);
    }
    CHECK(argc == 1 || chosen == argc - 1, "an argument names no way of copying");
    return finish("concurrent_idups");
}
