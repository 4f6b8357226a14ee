/* Accumulates for which a BTL has no atomic give the right values and cost no memory. */
// ranks: 2
#include "check.h"

#include <malloc.h>

enum { ROUNDS = 5000, MOST_GROWTH = 256 << 10 };

int main(void)
{
    start();
    static struct {
        double sum;
        int product;
        short narrow;
    } cells = {0, 1, 0};
    MPI_Win win;
    MPI_Win_create(&cells, sizeof cells, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    size_t before = 0;
    for (int round = 0; rank == 0 && round < ROUNDS; round++) {
        MPI_Accumulate(&(double){1}, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&(int){-1}, 1, MPI_INT, 1, 8, 1, MPI_INT, MPI_PROD, win);
        MPI_Accumulate(&(short){1}, 1, MPI_SHORT, 1, 12, 1, MPI_SHORT, MPI_SUM, win);
        MPI_Win_flush(1, win);
        if (round == 0)
            before = mallinfo2().uordblks;
    }
    CHECK(rank != 0 || mallinfo2().uordblks < before + MOST_GROWTH, "memory grew by %zu bytes", mallinfo2().uordblks - before);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    CHECK(rank == 0 || (cells.sum == ROUNDS && cells.product == 1 && cells.narrow == ROUNDS), "the values are wrong");
    return finish("accumulate_leak");
}
