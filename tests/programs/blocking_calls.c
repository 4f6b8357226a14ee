/* Rank 1 sleeps in every kind of blocking call. Rank 0 does its part of each call only once rank 1 has slept in it. */
// ranks: 2
#include "sleeping.h"

enum { RECV, PROBE, MPROBE, WAIT, WAITALL, WAITANY, WAITSOME, SENDRECV, SSEND, BARRIER, BCAST, ALLREDUCE, CALLS };

/* Makes the blocking call number `call` on rank 1, and returns the value that came from rank 0. */
static int block_in(int call)
{
    int value = 0, index, count;
    MPI_Request request;
    MPI_Message message;
    if (call >= WAIT && call <= WAITSOME)
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
    switch (call) {
    case PROBE: MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE); /* fall through */
    case RECV: MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); break;
    case MPROBE:
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        break;
    case WAIT: MPI_Wait(&request, MPI_STATUS_IGNORE); break;
    case WAITALL: MPI_Waitall(1, &request, MPI_STATUSES_IGNORE); break;
    case WAITANY: MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE); break;
    case WAITSOME: MPI_Waitsome(1, &request, &count, &index, MPI_STATUSES_IGNORE); break;
    case SENDRECV:
        MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, &value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        break;
    case SSEND: MPI_Ssend(&call, 1, MPI_INT, 0, 0, WORLD); return call;
    case BARRIER: MPI_Barrier(WORLD); return call;
    case BCAST: MPI_Bcast(&value, 1, MPI_INT, 0, WORLD); break;
    case ALLREDUCE: MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD); break;
    }
    return value;
}

static void release_from(int call)
{
    switch (call) {
    case SSEND: MPI_Recv(&call, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE); break;
    case BARRIER: MPI_Barrier(WORLD); break;
    case BCAST: MPI_Bcast(&call, 1, MPI_INT, 0, WORLD); break;
    case ALLREDUCE: MPI_Allreduce(MPI_IN_PLACE, &call, 1, MPI_INT, MPI_SUM, WORLD); break;
    default: MPI_Send(&call, 1, MPI_INT, 1, 0, WORLD);
    }
}

int main(void)
{
    start();
    start_watching_sleeps();
    for (int call = 0; call < CALLS; call++) {
        before_sleep(call);
        if (rank == 0)
            release_from(call);
        else
            CHECK(block_in(call) == call, "call %d gave a wrong value", call);
        after_sleep();
    }
    stop_watching_sleeps();
    return finish("blocking_calls");
}
