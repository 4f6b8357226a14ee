/* Every pair of many ranks talks by messages, windows and collectives, for a user who is not root and may open 1024
 * files. Descriptors must not grow with the peers, and mappings and shared pages only a little. */
// ranks: 64
// A launcher that is starved of time may see a rank end before it has read that the rank finalized.
// mca: orte_allowed_exit_without_sync 1
// mca: prte_allowed_exit_without_sync 1
#include "holdings.h"

enum { LARGEST = 20000, ROUNDS = 10, MOST_DESCRIPTORS = 100, MAPPINGS_PER_PEER = 12, KIB_PER_PEER = 2, KIB_FOR_ALL = 256 };

/* Returns this rank's proportional share (Pss) of rsamsh's segments, in KiB. */
static long shared_kib(void)
{
    char line[512];
    long total = 0, kib, start, end;
    int is_ours = 0;
    FILE *file = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            is_ours = strstr(line, "memfd:rsamsh") != NULL;
        else if (is_ours && sscanf(line, "Pss: %ld", &kib) == 1)
            total += kib;
    fclose(file);
    return total;
}

static void exchange(int bytes)
{
    uint8_t *out = zeroed((size_t)bytes * ranks), *in = zeroed((size_t)bytes * ranks);
    MPI_Request *requests = zeroed(2 * ranks * sizeof *requests);
    for (int peer = 0; peer < ranks; peer++) {
        fill(out + peer * bytes, bytes, rank * ranks + peer);
        MPI_Irecv(in + peer * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[2 * peer]);
        MPI_Isend(out + peer * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[2 * peer + 1]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < ranks; peer++)
        verify(in + peer * bytes, bytes, peer * ranks + rank, "all-to-all");
    free(out), free(in), free(requests);
}

/* Each rank puts rank + 1 into its own element at every peer, and adds the same number to the peer's last element. */
static void use_window(MPI_Win win, long *places)
{
    long own = rank + 1;
    memset(places, 0, (ranks + 1) * sizeof *places);
    MPI_Win_fence(0, win);
    for (int peer = 0; peer < ranks; peer++) {
        MPI_Put(&own, 1, MPI_LONG, peer, rank, 1, MPI_LONG, win);
        MPI_Accumulate(&own, 1, MPI_LONG, peer, ranks, 1, MPI_LONG, MPI_SUM, win);
    }
    MPI_Win_fence(0, win);
    for (int peer = 0; peer < ranks; peer++)
        CHECK(places[peer] == peer + 1, "rank %d put %ld", peer, places[peer]);
    CHECK(places[ranks] == ranks * (ranks + 1) / 2, "the sum is %ld", places[ranks]);
}

static void use_collectives(void)
{
    int *out = zeroed(ranks * sizeof *out), *in = zeroed(ranks * sizeof *in);
    for (int round = 0; round < ROUNDS; round++) {
        for (int peer = 0; peer < ranks; peer++)
            out[peer] = (rank * ranks + peer) ^ round;
        MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
        for (int peer = 0; peer < ranks; peer++)
            CHECK(in[peer] == ((peer * ranks + rank) ^ round), "rank %d sent %d", peer, in[peer]);
        int sum = rank + round;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == ranks * (ranks - 1) / 2 + ranks * round, "the sum is %d", sum);
    }
}

int main(void)
{
    start();
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    CHECK(geteuid() != 0 && files.rlim_cur <= 1024, "the limits are not in force");
    int first_mappings = mappings();

    exchange(2);
    long kib = shared_kib();
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_SUM, WORLD);
    kib /= ranks;
    CHECK(kib > 0 && kib <= KIB_FOR_ALL + KIB_PER_PEER * ranks, "a rank has %ld KiB of segments", kib);
    exchange(200);
    exchange(LARGEST);

    MPI_Win created, allocated;
    MPI_Aint bytes = (ranks + 1) * sizeof(long);
    long *private = zeroed(bytes), *shared;
    MPI_Win_create(private, bytes, sizeof(long), MPI_INFO_NULL, WORLD, &created);
    MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, WORLD, &shared, &allocated);
    use_window(created, private);
    use_window(allocated, shared);
    use_collectives();

    CHECK(descriptors() <= MOST_DESCRIPTORS, "%d descriptors are open", descriptors());
    CHECK(mappings() <= first_mappings + 64 + MAPPINGS_PER_PEER * ranks, "there are %d mappings", mappings());
    MPI_Win_free(&created);
    MPI_Win_free(&allocated);
    return finish("all_to_all");
}
