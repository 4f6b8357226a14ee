/* A communicator that is only created, or is used briefly, takes no board (the shared memory of its collectives).
 * The board of a freed communicator is reused, even if a root frees its communicator before any rank has read its
 * data. */
// ranks: 3
#include "events.h"

enum { IDLE = 2000, USED = 3000, VALUES = 16384, LIMIT_MIB = 16 };

int main(void)
{
    static MPI_Comm idle[IDLE];
    static int values[VALUES];
    start();
    Counter collectives = start_counting("btl_rsamsh_message_collectives");
    for (int at = 0; at < IDLE; at++) {
        MPI_Comm_dup(WORLD, &idle[at]);
        MPI_Barrier(idle[at]);
    }
    CHECK(counted(collectives) == IDLE, "a team was formed");
    long before = peak_mib();
    for (int at = 0; at < USED; at++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        values[VALUES - 1] = rank == at % ranks ? at : -1;
        MPI_Bcast(values, VALUES, MPI_INT, at % ranks, comm);
        MPI_Comm_free(&comm);
        CHECK(values[VALUES - 1] == at, "broadcast %d is wrong", at);
    }
    CHECK(peak_mib() - before < LIMIT_MIB, "memory grew by %ld MiB", peak_mib() - before);
    CHECK(counted(collectives) == IDLE, "a long broadcast went by messages");
    stop_counting(collectives);
    return finish("many_communicators");
}
