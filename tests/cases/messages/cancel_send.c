/* A wait on a cancelled send returns whatever the receiver does. The send is then either cancelled,
 * and never seen, or delivered whole. (MPI 4.0 deprecates cancelling a send, but still defines it.) */
// ranks: 2
#include "check.h"

enum { LARGEST = 1 << 20, DATA = 1, VERDICT = 2 };

static int withdraw(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

int main(void)
{
    start();
    uint8_t *data = zeroed(LARGEST);
    for (int synchronous = 0; synchronous < 2; synchronous++)
        for (int bytes = 4; bytes <= LARGEST; bytes *= 8) {
            MPI_Request request;
            int cancelled, seen;
            if (rank == 0) {
                fill(data, bytes, bytes);
                (synchronous ? MPI_Issend : MPI_Isend)(data, bytes, MPI_BYTE, 1, DATA, WORLD, &request);
                cancelled = withdraw(&request);
                CHECK(cancelled || !synchronous, "a synchronous send completed with no receive");
                MPI_Send(&cancelled, 1, MPI_INT, 1, VERDICT, WORLD);
            } else {
                MPI_Recv(&cancelled, 1, MPI_INT, 0, VERDICT, WORLD, MPI_STATUS_IGNORE);
                if (!cancelled) {
                    MPI_Recv(data, bytes, MPI_BYTE, 0, DATA, WORLD, MPI_STATUS_IGNORE);
                    verify(data, bytes, bytes, "a send that was not cancelled");
                }
                MPI_Iprobe(0, DATA, WORLD, &seen, MPI_STATUS_IGNORE);
                CHECK(!seen, "a cancelled send of %d bytes can still be received", bytes);
            }
            MPI_Barrier(WORLD);
        }
    return finish("cancel_send");
}
