/* When the kernel starts to refuse single copy in the middle of a run, first to one rank and then
 * to both, large messages, puts and gets still arrive intact. */
// ranks: 2
#include "check.h"
#include "refuse.h"

enum { BYTES = 8 << 20, ROUNDS = 12 };

int main(void)
{
    start();
    uint8_t *local = zeroed(BYTES), *exposed = zeroed(BYTES);
    int peer = 1 - rank;
    MPI_Win win;
    MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    for (int round = 0, seed = 0; round < ROUNDS; round++, seed += 4) {
        if (round == 2 + 4 * rank)
            refuse(SYS_process_vm_readv, EPERM);
        if (round == 4 + 4 * rank)
            refuse(SYS_process_vm_writev, EPERM);
        fill(local, BYTES, seed + rank);
        MPI_Sendrecv(local, BYTES, MPI_BYTE, peer, 0, exposed, BYTES, MPI_BYTE, peer, 0, WORLD,
                     MPI_STATUS_IGNORE);
        verify(exposed, BYTES, seed + peer, "message");

        fill(local, BYTES, seed + 2 + rank);
        MPI_Win_fence(0, win);
        MPI_Put(local, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        verify(exposed, BYTES, seed + 2 + peer, "put");
        memset(local, 0, BYTES);
        MPI_Get(local, BYTES, MPI_BYTE, peer, 0, BYTES, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        verify(local, BYTES, seed + 2 + rank, "get");
    }
    MPI_Win_free(&win);
    return finish("refused_midway");
}
