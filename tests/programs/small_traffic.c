/* Small messages allocate nothing. Between two marks that a system-call trace shows, the ranks
 * exchange small messages and then draw from a counter. */
// ranks: 2
#include "check.h"

enum { WARM_UP = 1000, TRIPS = 20000 };

static _Thread_local long allocations;

#define COUNTED(name, parameters, arguments) \
    void *__libc_##name parameters;          \
    void *name parameters { return allocations++, __libc_##name arguments; }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *memory, size_t size), (memory, size))

static void exchange(int trips)
{
    uint8_t out[1000], in[1000];
    for (int trip = 0; trip < trips; trip++) {
        int bytes = trip % 2 ? 8 : 1000, peer = 1 - rank;
        fill(out, bytes, trip + rank);
        MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
        verify(in, bytes, trip + peer, "message");
    }
}

int main(void)
{
    start();
    int64_t *counter = zeroed(sizeof *counter), one = 1, drawn;
    MPI_Win win;
    MPI_Win_create(counter, sizeof *counter, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    exchange(WARM_UP);

    CHECK(access("mark", F_OK) != 0 && allocations > 0, "nothing is counted");
    allocations = 0;
    exchange(TRIPS);
    /* A table may still grow once, when more is in flight than ever before. */
    CHECK(allocations < 20, "%d exchanges made %ld allocations", TRIPS, allocations);
    for (int trip = 0; trip < TRIPS; trip++) {
        MPI_Fetch_and_op(&one, &drawn, MPI_INT64_T, 1 - rank, 0, MPI_SUM, win);
        MPI_Win_flush(1 - rank, win);
        CHECK(drawn == trip, "drew %ld, not %d", drawn, trip);
    }
    CHECK(access("mark", F_OK) != 0, "the mark exists");

    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish("small_traffic");
}
