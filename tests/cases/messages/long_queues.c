/* Messages are found by their tags in long queues: among unexpected messages, and among posted receives. */
// ranks: 2
#include "check.h"

enum { MESSAGES = 20000 };

static void reversed(int posted_first)
{
    static MPI_Request requests[MESSAGES];
    static MPI_Status statuses[MESSAGES];
    static int values[MESSAGES];
    MPI_Barrier(WORLD);
    if (posted_first == (rank == 0))
        MPI_Barrier(WORLD);
    for (int at = 0; at < MESSAGES; at++) {
        values[at] = rank ? -1 : at;
        if (rank == 0)
            MPI_Isend(&values[at], 1, MPI_INT, 1, at, WORLD, &requests[at]);
        else
            MPI_Irecv(&values[at], 1, MPI_INT, 0, MESSAGES - 1 - at, WORLD, &requests[at]);
    }
    if (posted_first != (rank == 0))
        MPI_Barrier(WORLD);
    MPI_Waitall(MESSAGES, requests, statuses);
    for (int at = 0; rank == 1 && at < MESSAGES; at++)
        CHECK(values[at] == MESSAGES - 1 - at, "receive %d got %d", at, values[at]);
}

int main(void)
{
    start();
    reversed(0);
    reversed(1);
    return finish("long_queues");
}
