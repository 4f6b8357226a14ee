/* Rank 0 sends to a rank that is stopped before any contact, and so never answers. */
// ranks: 2
#include "check.h"

#include <signal.h>

int main(void)
{
    start();
    if (rank == 1)
        raise(SIGSTOP);
    sleep(1);
    MPI_Send(&rank, 1, MPI_INT, 1, 0, WORLD);
    return finish("stopped_peer");
}
