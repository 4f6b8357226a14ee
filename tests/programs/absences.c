/* Linked with another test program, this makes each rank leave MPI for a random time before it waits, and between its
 * partitions. Most absences are about as long as the peers' patience, so that ranks come back while their deputies
 * work. A few are long enough for a deputy to be called where ranks share cores. */
#include <mpi.h>
#include <stdint.h>
#include <time.h>

enum { SHORT_ONE_IN = 3, SHORT_US = 300, LONG_ONE_IN = 150, LONG_US = 30000 };

static unsigned draw(unsigned bound)
{
    static _Thread_local uint64_t state;
    if (!state) {
        int rank;
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
        state = rank + 1;
    }
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

static void leave(void)
{
    if (draw(LONG_ONE_IN) == 0)
        nanosleep(&(struct timespec){.tv_nsec = 1000L * LONG_US}, NULL);
    else if (draw(SHORT_ONE_IN) == 0)
        for (double end = PMPI_Wtime() + draw(SHORT_US) * 1e-6; PMPI_Wtime() < end;) {}
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    leave();
    return PMPI_Wait(request, status);
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    leave();
    return PMPI_Waitall(count, requests, statuses);
}

int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status)
{
    leave();
    return PMPI_Waitany(count, requests, index, status);
}

int MPI_Waitsome(int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses)
{
    leave();
    return PMPI_Waitsome(count, requests, done, indices, statuses);
}

int MPI_Cancel(MPI_Request *request)
{
    leave();
    return PMPI_Cancel(request);
}

int MPI_Request_free(MPI_Request *request)
{
    leave();
    return PMPI_Request_free(request);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
int MPI_Parrived(MPI_Request request, int partition, int *flag)
{
    leave();
    return PMPI_Parrived(request, partition, flag);
}

int MPI_Pready(int partition, MPI_Request request)
{
    int status = PMPI_Pready(partition, request);
    leave();
    return status;
}
#endif
