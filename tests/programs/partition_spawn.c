/* A partitioned transfer reaches a process of another job. */
// ranks: 1
#include "check.h"

enum { PARTS = 4, BYTES = 5000 };

int main(int count, char **arguments)
{
    static uint8_t data[PARTS * BYTES];
    MPI_Comm parent, comm;
    MPI_Request request;
    (void)count;
    start();
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL) {
        MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &comm, MPI_ERRCODES_IGNORE);
        MPI_Precv_init(data, PARTS, BYTES, MPI_BYTE, 0, 0, comm, MPI_INFO_NULL, &request);
        MPI_Start(&request);
    } else {
        comm = parent;
        fill(data, sizeof data, 1);
        MPI_Psend_init(data, PARTS, BYTES, MPI_BYTE, 0, 0, comm, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Pready_range(0, PARTS - 1, request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    verify(data, sizeof data, 1, "the partitions");
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&comm);
    return parent == MPI_COMM_NULL ? finish("partition_spawn") : MPI_Finalize();
}
