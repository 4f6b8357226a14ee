/* Small messages allocate nothing, and rsamsh allocates nothing for an atomic, at either end. Between two marks
 * that a system-call trace shows, the ranks exchange small messages and then draw from a counter. */
// ranks: 2
#include "check.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

enum { WARM_UP = 1000, TRIPS = 20000 };

/* A table may still grow once, when more is in flight than ever before. */
enum { MOST_ALLOCATIONS = 20 };

/* `allocations` counts every allocation in this thread, and `by_rsamsh` those that the plugin makes in any thread.
 * Atomics are judged by the second, because osc/rdma itself allocates for each one. */
static _Thread_local long allocations;
static atomic_long by_rsamsh;

static void note(const void *caller)
{
    Dl_info place;
    allocations++;
    if (dladdr(caller, &place) && strstr(place.dli_fname, "_rsamsh.so"))
        by_rsamsh++;
}

#define COUNTED(name, parameters, arguments) \
    void *__libc_##name parameters;          \
    void *name parameters { return note(__builtin_return_address(0)), __libc_##name arguments; }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *memory, size_t size), (memory, size))
COUNTED(memalign, (size_t alignment, size_t size), (alignment, size))

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    note(__builtin_return_address(0));
    return (*memory = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}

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

/* Raises the peer's counter by fetch-and-add and by compare-and-swap in turn. */
static void draw(MPI_Win win, int trips)
{
    static int64_t next;
    for (int trip = 0; trip < trips; trip++, next++) {
        int64_t one = 1, raised = next + 1, drawn;
        if (trip % 2)
            MPI_Compare_and_swap(&raised, &next, &drawn, MPI_INT64_T, 1 - rank, 0, win);
        else
            MPI_Fetch_and_op(&one, &drawn, MPI_INT64_T, 1 - rank, 0, MPI_SUM, win);
        MPI_Win_flush(1 - rank, win);
        CHECK(drawn == next, "drew %ld, not %ld", drawn, next);
    }
    MPI_Barrier(WORLD);
}

int main(void)
{
    start();
    int64_t *counter = zeroed(sizeof *counter);
    MPI_Win win;
    MPI_Win_create(counter, sizeof *counter, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    draw(win, WARM_UP);
    exchange(WARM_UP);

    CHECK(access("mark", F_OK) != 0 && allocations > 0 && by_rsamsh > 0, "nothing is counted");
    allocations = 0;
    exchange(TRIPS);
    CHECK(allocations < MOST_ALLOCATIONS, "%d exchanges made %ld allocations", TRIPS, allocations);
    by_rsamsh = 0;
    draw(win, TRIPS);
    CHECK(by_rsamsh < MOST_ALLOCATIONS, "%d atomics made %ld allocations", TRIPS, (long)by_rsamsh);
    CHECK(access("mark", F_OK) != 0, "the mark exists");

    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish("small_traffic");
}
