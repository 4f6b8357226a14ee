/* usage: arena [no-room]
 * Long messages, broadcasts and windows in memory from MPI_Alloc_mem carry their data whole. That memory stays valid
 * after MPI_Finalize, and a request for more than the machine has is refused. With "no-room", rank 1 has no address
 * space left to map its peer's memory. */
// ranks: 2
#include "check.h"
#include "windows.h"

#include <sys/resource.h>

enum { LARGE = 24 << 20, TRIPS = 20 };

static void limit_address_space(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%ld", &pages) == 1 && fclose(file) == 0, "cannot read statm");
    rlim_t most = pages * getpagesize() + LARGE * 3 / 4;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0, "cannot set the limit");
}

static void add_up(MPI_Win win, int *cells)
{
    int one = 1;
    *cells = 0;
    MPI_Win_fence(0, win);
    for (int trip = 0; trip < 1000; trip++)
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_free(&win);
}

int main(int count, char **arguments)
{
    (void)arguments;
    start();
    uint8_t *buffers[2] = {zeroed(LARGE)}, *huge;
    MPI_Win win;
    int *cells;
    MPI_Win_allocate(sizeof *cells, 1, MPI_INFO_NULL, WORLD, &cells, &win);
    add_up(win, cells);
    MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &buffers[1]);
    if (count > 1 && rank == 1)
        limit_address_space();

    for (int trip = 0; trip < 4 * TRIPS; trip++) {
        int bytes = (trip < 4 ? LARGE : 1 << (14 + trip / 4 % 7)) - trip, is_sender = trip / 4 % 2 == rank;
        uint8_t *buffer = buffers[trip >> is_sender & 1] + trip;
        if (is_sender) {
            fill(buffer, bytes, trip);
            MPI_Send(buffer, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            verify(buffer, bytes, trip, "a message");
        }
    }

    if (rank == 0)
        fill(buffers[1], 1 << 20, 7);
    MPI_Bcast(buffers[1], 1 << 20, MPI_BYTE, 0, WORLD);
    verify(buffers[1], 1 << 20, 7, "a broadcast");

    MPI_Win_create(buffers[1], LARGE, 1, MPI_INFO_NULL, WORLD, &win);
    add_up(win, cells = (int *)buffers[1]);
    CHECK(*cells == (rank ? 0 : 2000), "the sum is %d", *cells);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(MPI_Alloc_mem((MPI_Aint)1 << 46, MPI_INFO_NULL, &huge) != MPI_SUCCESS, "64 TiB were given out");
    fill(buffers[1], LARGE, 1);
    finish("arena");
    verify(buffers[1], LARGE, 1, "a block after the end of MPI");
}
