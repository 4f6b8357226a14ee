/* usage: only_polls keeps|shares
 * Two ranks that only poll pass a token. With a core each they never yield it, and on one core they must. */
// ranks: 2
#include "events.h"

enum { TURNS = 100, IDLE_POLLS = 20000 };

int main(int count, char **arguments)
{
    start();
    MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    Counter yields = start_counting("btl_rsamsh_yields");
    for (int turn = 0, found; turn < 2 * TURNS; turn++) {
        MPI_Request request;
        if (turn % 2 == rank) {
            for (int poll = 0; poll < IDLE_POLLS; poll++)
                MPI_Iprobe(1 - rank, 1, WORLD, &found, MPI_STATUS_IGNORE);
            MPI_Isend(NULL, 0, MPI_INT, 1 - rank, 0, WORLD, &request);
        } else {
            MPI_Irecv(NULL, 0, MPI_INT, 1 - rank, 0, WORLD, &request);
        }
        do
            MPI_Test(&request, &found, MPI_STATUS_IGNORE);
        while (!found);
    }
    int keeps = strcmp(arguments[count - 1], "keeps") == 0;
    CHECK(keeps ? counted(yields) == 0 : counted(yields) >= TURNS, "it yielded %llu times", counted(yields));
    stop_counting(yields);
    return finish("only_polls");
}
