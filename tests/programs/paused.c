/* Rank 1 is stopped for a minute, as by a debugger, while rank 0 has a full ring waiting for it and
 * rank 2 makes first contact. Nobody takes it for dead. */
// ranks: 3
#include "check.h"

#include <signal.h>
#include <sys/wait.h>

enum { MESSAGES = 1000, BYTES = 1 << 20, SECONDS = 60 };

int main(void)
{
    start();
    uint8_t *data = zeroed(BYTES);
    int got = 0;
    if (rank < 2)
        MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 0, &got, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) {
        if (fork() == 0) {
            sleep(SECONDS);
            _exit(kill(getppid(), SIGCONT));
        }
        raise(SIGSTOP);
        wait(NULL);
        for (int at = 0; at < 2 * MESSAGES; at++) {
            MPI_Recv(&got, 1, MPI_INT, at % 2 * 2, 1, WORLD, MPI_STATUS_IGNORE);
            CHECK(got == at / 2, "message %d is %d", at / 2, got);
        }
        for (int from = 0; from <= 2; from += 2) {
            MPI_Recv(data, BYTES, MPI_BYTE, from, 2, WORLD, MPI_STATUS_IGNORE);
            verify(data, BYTES, from, "a long message");
        }
    } else {
        sleep(1);
        fill(data, BYTES, rank);
        for (int at = 0; at < MESSAGES; at++)
            MPI_Send(&at, 1, MPI_INT, 1, 1, WORLD);
        MPI_Send(data, BYTES, MPI_BYTE, 1, 2, WORLD);
    }
    return finish("paused");
}
