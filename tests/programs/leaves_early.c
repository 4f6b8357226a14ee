/* Rank 0 sends far more than its rings hold and finalizes at once. Rank 1 starts to receive only later. */
// ranks: 2
// cores: shared
// mca: async_mpi_finalize 1
#include "check.h"

enum { MESSAGES = 1000, LARGEST = 60000 };

int main(void)
{
    start();
    uint8_t *data = zeroed(LARGEST);
    if (rank == 1)
        usleep(500000);
    for (int at = 0; at < MESSAGES; at++) {
        int bytes = at % 10 ? at % 50 : LARGEST - at;
        if (rank == 0) {
            fill(data, bytes, at);
            MPI_Send(data, bytes, MPI_BYTE, 1, 0, WORLD);
            continue;
        }
        /* This pause lets the sender exit while its last messages are still unread. */
        if (at == MESSAGES - 20)
            sleep(1);
        MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        verify(data, bytes, at, "a message");
    }
    MPI_Finalize();
    if (rank == 1)
        puts("ok leaves_early");
    return 0;
}
