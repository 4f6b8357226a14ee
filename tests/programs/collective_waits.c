/* usage: collective_waits [death]
 * Rank 1 sleeps in each collective, which rank 0 joins only once that has happened. With "death", rank 0 dies instead,
 * and the launcher does not learn of it. */
// ranks: 2
#include "sleeping.h"

#include <signal.h>
#include <sys/wait.h>

enum { BARRIER, BCAST, ALLREDUCE, ALLTOALL, RUN_AHEAD, REQUEST, CALLS };

static void join(int call)
{
    int own[2] = {rank, rank}, all[2];
    MPI_Request request;
    switch (call) {
    case BARRIER: MPI_Barrier(WORLD); break;
    case BCAST: MPI_Bcast(own, 1, MPI_INT, 0, WORLD); break;
    case ALLREDUCE: MPI_Allreduce(own, all, 1, MPI_INT, MPI_SUM, WORLD); break;
    case ALLTOALL: MPI_Alltoall(own, 1, MPI_INT, all, 1, MPI_INT, WORLD); break;
    case REQUEST:
        MPI_Iallreduce(own, all, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case RUN_AHEAD:
        for (int round = 0; round < 100; round++)
            MPI_Bcast(own, 1, MPI_INT, 1, WORLD);
    }
}

int main(int count, char **arguments)
{
    (void)arguments;
    if (count > 1 && strcmp(getenv("OMPI_COMM_WORLD_RANK"), "0") == 0 && fork() != 0)
        return wait(NULL), pause();
    start();
    for (int call = 0; call < 10; call++)
        join(ALLTOALL), join(REQUEST);
    start_watching_sleeps();
    for (int call = 0; call < CALLS; call++) {
        before_sleep(call);
        if (rank == 0 && count > 1)
            raise(SIGKILL);
        join(call);
        after_sleep();
    }
    stop_watching_sleeps();
    return finish("collective_waits");
}
