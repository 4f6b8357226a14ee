/* Communicators whose context ids differ only above the 16th bit keep their messages apart, and freeing one leaves the
 * other whole. */
// ranks: 2
#include "check.h"

enum { APART = 1 << 16, PAIRS = 8 };

static void swap(MPI_Comm first, MPI_Comm second)
{
    int sent[] = {1, 2}, got[2], sum;
    MPI_Request requests[2];
    MPI_Isend(&sent[0], 1, MPI_INT, 1 - rank, 0, first, &requests[0]);
    MPI_Isend(&sent[1], 1, MPI_INT, 1 - rank, 1, second, &requests[1]);
    MPI_Recv(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, first == second ? 1 : MPI_ANY_TAG, second, MPI_STATUS_IGNORE);
    MPI_Recv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, first, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(got[0] == 1 && got[1] == 2, "a message has changed communicators");
    for (int call = 0; call < 12; call++) {
        MPI_Iallreduce(&call, &sum, 1, MPI_INT, MPI_SUM, second, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, second);
        CHECK(sum == 4 * call, "a sum is %d", sum);
    }
}

int main(void)
{
    start();
    MPI_Comm *all = zeroed((APART + PAIRS) * sizeof *all);
    for (int at = 0; at < APART + PAIRS; at++)
        MPI_Comm_dup(WORLD, &all[at]);
    for (int at = 0; at < PAIRS; at++) {
        swap(all[at], all[APART + at]);
        MPI_Comm_free(&all[APART + at]);
        swap(all[at], all[at]);
    }
    for (int at = APART - 1; at >= 0; at--)
        MPI_Comm_free(&all[at]);
    return finish("long_contexts");
}
