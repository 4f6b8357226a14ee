/* Blocking sends of 60 KB from the memory of MPI_Alloc_mem arrive in order, and free their buffer, whether their
 * receiver waits for them, waits for another message, or is outside MPI until they have all returned. */
// ranks: 2
#include "events.h"

enum { BYTES = 60000, MESSAGES = 100, EARLY = 10 };

static uint8_t *buffer;

static void transfer(int first, int count)
{
    for (int at = first; at < first + count; at++) {
        if (rank == 0) {
            fill(buffer, BYTES, at);
            MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            verify(buffer, BYTES, at, "a message");
        }
    }
}

int main(void)
{
    start();
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &buffer);
    transfer(0, MESSAGES);

    if (rank == 1)
        MPI_Barrier(WORLD);
    transfer(MESSAGES, EARLY);
    if (rank == 0)
        MPI_Barrier(WORLD);

    if (rank == 1)
        announce("away"), await("sent");
    else
        await("away");
    transfer(MESSAGES + EARLY, EARLY);
    announce("sent");
    MPI_Free_mem(buffer);
    return finish("zero_copy_sends");
}
