/* Rank 1 runs under Valgrind, which must count as initialised every byte that a receive, a put or a get has
 * delivered. */
// ranks: 2
#include "check.h"

#include <valgrind/memcheck.h>

enum { BYTES = 4 << 20, ROUNDS = 4 };
enum { RECEIVE, PUT, GET, KINDS };

int main(void)
{
    start();
    CHECK(rank == 0 || RUNNING_ON_VALGRIND, "it does not run under Valgrind");
    uint8_t *data = zeroed(BYTES);
    MPI_Win win;
    MPI_Win_create(data, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    for (int round = 0; round < KINDS * ROUNDS; round++) {
        int kind = round % KINDS;
        if (rank == 0)
            memset(data, round + 1, BYTES);
        else
            (void)VALGRIND_MAKE_MEM_UNDEFINED(data, BYTES);
        MPI_Win_fence(0, win);
        if (kind == RECEIVE && rank == 0)
            MPI_Send(data, BYTES, MPI_BYTE, 1, 0, WORLD);
        if (kind == RECEIVE && rank == 1)
            MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (kind == PUT && rank == 0)
            MPI_Put(data, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
        if (kind == GET && rank == 1)
            MPI_Get(data, BYTES, MPI_BYTE, 0, 0, BYTES, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(VALGRIND_CHECK_MEM_IS_DEFINED(data, BYTES) == 0, "round %d left undefined bytes", round);
        CHECK(data[0] == round + 1 && !memcmp(data, data + 1, BYTES - 1), "round %d left wrong bytes", round);
    }
    MPI_Win_free(&win);
    return finish("defined_bytes");
}
