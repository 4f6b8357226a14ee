/* Sends long messages between static buffers, which have the same addresses in both ranks. A single copy from or to
 * the wrong process would therefore succeed, and deliver the wrong bytes. */
// ranks: 2
// cores: shared
// flags: -no-pie
#include "check.h"

enum { BYTES = 1 << 20, ROUNDS = 20 };

static uint8_t out[BYTES], in[BYTES];

int main(void)
{
    start();
    for (int round = 0; round < ROUNDS; round++) {
        fill(out, BYTES, 2 * round + rank);
        fill(in, BYTES, -1);
        if (rank == round % 2)
            MPI_Send(out, BYTES, MPI_BYTE, 1 - rank, 0, WORLD);
        else
            MPI_Recv(in, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        verify(in, BYTES, rank == round % 2 ? -1 : 2 * round + 1 - rank, "the receive buffer");
    }
    return finish("static_buffers");
}
