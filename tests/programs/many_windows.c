/* Thousands of windows can be open at once, and take no descriptors, communicators or mappings. Their memory starts as
 * zeros even where it is used again. Some are left to MPI_Finalize, which frees them in another order on each rank. */
// ranks: 2
#include "holdings.h"

enum { WINDOWS = 5000, BYTES = 100000, ALIGNMENT = 1 << 16, SLACK = 40 };

static int holdings(void)
{
    int count = descriptors() + mappings();
    MPI_Comm next;
    MPI_Comm_dup(WORLD, &next);
    count += MPI_Comm_c2f(next);
    MPI_Comm_free(&next);
    return count;
}

int main(void)
{
    static MPI_Win windows[WINDOWS];
    static int *cells[WINDOWS];
    start();
    int before = holdings();
    for (int at = 0; at < WINDOWS; at++) {
        MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &cells[at], &windows[at]);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, windows[at]);
        MPI_Put(&at, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, windows[at]);
        MPI_Win_unlock(1 - rank, windows[at]);
    }
    CHECK(holdings() < before + SLACK, "the windows hold too much");
    for (int at = 0; at < WINDOWS; at++) {
        CHECK(*cells[at] == at, "window %d is wrong", at);
        MPI_Win_free(&windows[at]);
    }

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    for (int bytes = BYTES; bytes > 0; bytes /= 3) {
        uint8_t *memory;
        MPI_Win_allocate(bytes, 1, info, WORLD, &memory, &windows[0]);
        CHECK((uintptr_t)memory % ALIGNMENT == 0 && !memory[0] && !memcmp(memory, memory + 1, bytes - 1), "%d bytes", bytes);
        memset(memory, 1, bytes);
        MPI_Win_free(&windows[0]);
    }

    if (rank == 0)
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &windows[0]);
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &cells[1], &windows[1]);
    if (rank == 0)
        MPI_Win_free(&windows[0]);
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, WORLD, &cells[2], &windows[2]);
    *cells[1] = 1, *cells[2] = 2;
    finish("many_windows");
    CHECK(*cells[1] == 1 && *cells[2] == 2, "memory has gone with MPI");
}
