/* Each of three ranks waits in another kind of call for rank 0, which stays away for a while. */
// ranks: 4
#include "check.h"

enum { AWAY_SECONDS = 3, TAG = 8 };

int main(void)
{
    start();
    MPI_Comm with_2, with_3;
    MPI_Win win;
    double value = 0;
    MPI_Comm_split(WORLD, rank == 0 || rank == 2, 0, &with_2);
    MPI_Comm_split(WORLD, rank == 0 || rank == 3, 0, &with_3);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, with_2);
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, with_3, &win);
    if (rank == 0) {
        sleep(AWAY_SECONDS);
        MPI_Send(NULL, 0, MPI_INT, 1, TAG, WORLD);
    }
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, TAG, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0 || rank == 2)
        MPI_Barrier(with_2);
    if (rank == 0 || rank == 3)
        MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    return finish("slow_peer");
}
