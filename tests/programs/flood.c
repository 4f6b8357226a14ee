/* All ranks flood a slow rank 0 with sends, puts and atomics, and it does the same to them. Everything comes in
 * order, and ten times the volume takes hardly more memory. */
// ranks: 6
#include "check.h"

enum { ROUNDS = 3, BURST = 400, LONGEST = 3000 };

/* Buffers are reused, so memory follows the longest backlog, which the short flood may not have reached. A
 * sender gets at most two rounds ahead, and a quarter of its messages are long. Each of those takes about a
 * page in rsamsh's pool and another in ob1's list of unexpected messages. Keeping even the long messages of
 * the long flood would take five times this. */
#define MOST_GROWTH_KIB (2 * (ranks - 1) * (BURST / 4) * 2 * 4)

static MPI_Win win;
static int64_t *exposed;

static long resident_kib(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, "%*d %ld", &pages) == 1 && fclose(statm) == 0, "cannot read statm");
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static void flood(int rounds)
{
    static int64_t numbers[BURST][LONGEST / 8], got[LONGEST / 8], next, one = 1;
    MPI_Request *requests = zeroed(ranks * BURST * sizeof *requests);
    int first = rank == 0, end = rank == 0 ? ranks : 1;
    for (int round = 0; round < rounds; round++, next += BURST) {
        int posted = 0;
        for (int at = 0; at < BURST; at++) {
            numbers[at][0] = next + at;
            for (int to = first; to < end; to++) {
                MPI_Isend(numbers[at], at % 4 ? 1 : LONGEST / 8, MPI_INT64_T, to, 0, WORLD, &requests[posted++]);
                MPI_Put(numbers[at], 1, MPI_INT64_T, to, 1 + rank * BURST + at, 1, MPI_INT64_T, win);
                if (at % 8 == 0)
                    MPI_Accumulate(&one, 1, MPI_INT64_T, to, 0, 1, MPI_INT64_T, MPI_SUM, win);
            }
        }
        for (int at = 0; at < BURST; at++) {
            if (rank == 0 && at % 50 == 0)
                usleep(500);
            for (int from = first; from < end; from++) {
                MPI_Recv(got, LONGEST / 8, MPI_INT64_T, from, 0, WORLD, MPI_STATUS_IGNORE);
                CHECK(got[0] == next + at, "message %ld from rank %d is out of order", (long)got[0], from);
            }
        }
        MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
        MPI_Win_flush_all(win);
    }
    MPI_Barrier(WORLD);
    CHECK(exposed[0] == next / 8 * (end - first), "the count is %ld", (long)exposed[0]);
    for (int at = first * BURST; at < end * BURST; at++)
        CHECK(exposed[1 + at] == next - BURST + at % BURST, "put %d is wrong", at);
    MPI_Barrier(WORLD);
    free(requests);
}

int main(void)
{
    start();
    size_t bytes = (1 + ranks * BURST) * sizeof *exposed;
    MPI_Win_create(exposed = zeroed(bytes), bytes, sizeof *exposed, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    flood(ROUNDS);
    long before = resident_kib();
    flood(10 * ROUNDS);
    long growth = resident_kib() - before;
    CHECK(growth < MOST_GROWTH_KIB, "ten times the volume took %ld KiB more", growth);
    MPI_Reduce(rank == 0 ? MPI_IN_PLACE : &growth, &growth, 1, MPI_LONG, MPI_MAX, 0, WORLD);
    if (rank == 0)
        printf("at most %ld KiB more\n", growth);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish("flood");
}
