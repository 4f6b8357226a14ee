/* A short MPI_Bsend is never refused, however many wait for a receiver that is away. */
// ranks: 2
#include "events.h"

enum { MESSAGES = 5000 };

int main(void)
{
    start();
    static char attached[sizeof(int) + MPI_BSEND_OVERHEAD];
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        for (int at = 0; at < MESSAGES; at++)
            MPI_Bsend(&at, 1, MPI_INT, 1, 0, WORLD);
        announce("sent");
    } else {
        await("sent");
        for (int at = 0, got; at < MESSAGES; at++) {
            MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(got == at, "message %d is %d", at, got);
        }
    }
    return finish("short_bsends");
}
