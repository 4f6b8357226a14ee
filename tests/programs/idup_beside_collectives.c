/* A program's non-blocking collectives give the right values while an MPI_Comm_idup of their communicator is under way.
 * The first rank ends each copy before it starts the collective, and the others start both at once. Open MPI alone then
 * pairs the collective with one of the copy's own reductions. */
// ranks: 3
#include "check.h"

int main(void)
{
    start();
    for (int round = 0; round < 20; round++) {
        int term = 1000 + round, value = rank == 0 ? term : -1, expected = round % 2 ? term : term * ranks;
        MPI_Comm copy;
        MPI_Request requests[2];
        MPI_Comm_idup(WORLD, &copy, &requests[0]);
        if (rank == 0)
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        if (round % 2)
            MPI_Ibcast(&value, 1, MPI_INT, 0, WORLD, &requests[1]);
        else
            MPI_Iallreduce(&term, &value, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(value == expected, "round %d gave %d, not %d", round, value, expected);
        MPI_Allreduce(&term, &value, 1, MPI_INT, MPI_SUM, copy);
        CHECK(value == term * ranks, "the sum on copy %d is %d", round, value);
        MPI_Comm_free(&copy);
    }
    return finish("idup_beside_collectives");
}
