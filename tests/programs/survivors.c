/* usage: survivors BYTES
 * Under ULFM, rank 2 dies while rank 0 has blocking and nonblocking sends of that size queued for it, and rank 1
 * waits for messages from it. Both get errors, and carry on. */
// ranks: 3
#include "check.h"

#include <mpi-ext.h>
#include <signal.h>

enum { QUEUED = 400, LARGE = 4 << 20 };

static int is_failure(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class == MPIX_ERR_PROC_FAILED;
}

int main(int count, char **arguments)
{
    static MPI_Request requests[QUEUED];
    int bytes = atoi(arguments[count - 1]), failures = 0;
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    uint8_t *out = zeroed(LARGE), *in = zeroed(LARGE);
    MPI_Alltoall(out, 1, MPI_BYTE, in, 1, MPI_BYTE, WORLD);
    MPI_Barrier(WORLD);

    if (rank == 2) {
        MPI_Isend(out, LARGE, MPI_BYTE, 1, 0, WORLD, &requests[0]);
        usleep(300000);
        raise(SIGKILL);
    } else if (rank == 0) {
        usleep(50000);
        for (int at = 0; at < QUEUED; at++)
            MPI_Isend(out, bytes, MPI_BYTE, 2, 0, WORLD, &requests[at]);
        CHECK(is_failure(MPI_Send(out, bytes, MPI_BYTE, 2, 0, WORLD)), "a blocking send did not fail");
        for (int at = 0; at < QUEUED; at++)
            failures += is_failure(MPI_Wait(&requests[at], MPI_STATUS_IGNORE));
        CHECK(failures > 0, "no queued send failed");
        CHECK(is_failure(MPI_Send(out, bytes, MPI_BYTE, 2, 0, WORLD)), "a later send did not fail");
    } else {
        /* The first message's RTS has arrived, but its sender dies before the bytes are fetched. */
        MPI_Probe(2, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, 1, MPI_BYTE, 2, 1, WORLD, &requests[0]);
        usleep(bytes < LARGE ? 400000 : 1000000);
        CHECK(is_failure(MPI_Recv(in, LARGE, MPI_BYTE, 2, 0, WORLD, MPI_STATUS_IGNORE)), "a receive did not fail");
        CHECK(is_failure(MPI_Wait(&requests[0], MPI_STATUS_IGNORE)), "a posted receive did not fail");
    }

    for (int size = 1; size <= LARGE; size *= 4) {
        fill(out, size, rank);
        CHECK(MPI_Sendrecv(out, size, MPI_BYTE, 1 - rank, 2, in, size, MPI_BYTE, 1 - rank, 2, WORLD,
                           MPI_STATUS_IGNORE) == MPI_SUCCESS, "the survivors cannot talk");
        verify(in, size, 1 - rank, "a message between survivors");
    }
    dprintf(STDOUT_FILENO, "rank %d survived\n", rank);
    return MPI_Finalize();
}
