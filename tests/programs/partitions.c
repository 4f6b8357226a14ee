/* Partitioned sends arrive whole each time that they are started. */
// ranks: 2
// needs: 5.0
#include "check.h"

enum { PARTITIONS = 8, BYTES = 30000, ROUNDS = 20 };

int main(void)
{
    start();
    uint8_t *data = zeroed(PARTITIONS * BYTES);
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(data, PARTITIONS, BYTES, MPI_BYTE, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, PARTITIONS, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < ROUNDS; round++) {
        fill(data, PARTITIONS * BYTES, rank ? -1 : round);
        MPI_Start(&request);
        for (int at = PARTITIONS - 1; rank == 0 && at >= 0; at--)
            MPI_Pready(at, request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify(data, PARTITIONS * BYTES, round, "the partitions");
    }
    MPI_Request_free(&request);
    return finish("partitions");
}
