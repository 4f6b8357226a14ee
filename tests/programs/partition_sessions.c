/* Partitioned transfers need no MPI_COMM_WORLD, and work again when a later session starts MPI anew. */
// ranks: 2
// cores: shared
#include "check.h"

enum { STARTS = 2, PARTS = 4, BYTES = 5000 };

int main(void)
{
    static uint8_t data[PARTS * BYTES];
    for (int round = 0; round < STARTS; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Request request;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "partitions", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        fill(data, sizeof data, rank ? -1 : round);
        if (rank == 0)
            MPI_Psend_init(data, PARTS, BYTES, MPI_BYTE, 1, 0, comm, MPI_INFO_NULL, &request);
        else
            MPI_Precv_init(data, PARTS, BYTES, MPI_BYTE, 0, 0, comm, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        for (int at = 0; rank == 0 && at < PARTS; at++)
            MPI_Pready(at, request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify(data, sizeof data, round, "the partitions");
        MPI_Request_free(&request);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
    return rank == 0 && puts("ok partition_sessions") < 0;
}
