/* Rank 1 may make no file as long as its part of an allocated window, so that goes to another component on all ranks.
 * A later window, which needs no such file, is rsamsh's again. MPI_Alloc_mem falls back on malloc. */
// ranks: 2
#include "check.h"
#include "windows.h"

#include <sys/resource.h>

enum { LARGE = 16 << 20 };

int main(void)
{
    start();
    MPI_Barrier(WORLD);
    CHECK(rank == 0 || setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGE / 2, LARGE / 2}) == 0, "cannot set the limit");
    for (int flavour = ALLOCATE; flavour >= CREATE; flavour--) {
        struct window w = open_window(flavour, LARGE, WORLD);
        uint8_t *block;
        MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &block);
        fill(block, LARGE, rank);
        MPI_Win_fence(0, w.win);
        MPI_Put(block, LARGE, MPI_BYTE, 1 - rank, 0, LARGE, MPI_BYTE, w.win);
        MPI_Win_fence(0, w.win);
        verify(w.memory, LARGE, 1 - rank, "a put");
        MPI_Free_mem(block);
        close_window(&w);
    }
    return finish("window_refused");
}
