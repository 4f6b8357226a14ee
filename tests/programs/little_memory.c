/* rsamsh's memory grows only with the collectives that are under way, not with the number of communicators or the
 * length of an in-place MPI_Alltoall. */
// ranks: 2
#include "check.h"

/* The job grows by 7 or 8 MiB. A copy of one block would add 32, and buffers for each communicator hundreds. */
enum { COMMUNICATORS = 500, VALUES = 8192, BLOCK = 32 << 20, LIMIT_MIB = 16 };

int main(void)
{
    static double values[VALUES];
    start();
    uint8_t *blocks = zeroed(2 * BLOCK);
    for (int to = 0; to < 2; to++)
        fill(blocks + to * BLOCK, BLOCK, 2 * rank + to);
    long before = peak_mib();
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, blocks, BLOCK, MPI_BYTE, WORLD);
    for (int from = 0; from < 2; from++)
        verify(blocks + from * BLOCK, BLOCK, 2 * from + rank, "in place");
    for (int at = 0; at < COMMUNICATORS; at++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        for (int call = 0; call < 9; call++) {
            values[VALUES - 1] = at;
            MPI_Allreduce(MPI_IN_PLACE, values, VALUES, MPI_DOUBLE, MPI_SUM, comm);
            CHECK(values[VALUES - 1] == 2 * at, "sum %d is wrong", at);
        }
    }
    CHECK(peak_mib() - before < LIMIT_MIB, "memory grew by %ld MiB", peak_mib() - before);
    return finish("little_memory");
}
