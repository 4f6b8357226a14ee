/* A get and a put that transpose a matrix, a million pieces each, are right and take bounded memory,
 * also when both ranks do so at once. */
// ranks: 2
#include "check.h"

enum { SIDE = 1000, CELLS = SIDE * SIDE, LIMIT_MIB = 16 };

int main(void)
{
    start();
    int *exposed = zeroed(CELLS * sizeof(int)), *local = zeroed(CELLS * sizeof(int));
    int peer = 1 - rank;
    for (int at = 0; at < CELLS; at++) {
        exposed[at] = 2 * at + rank;
        local[at] = -1;
    }
    MPI_Datatype column, transposed;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_create_hvector(SIDE, 1, sizeof(int), column, &transposed);
    MPI_Type_commit(&transposed);
    MPI_Win win;
    MPI_Win_create(exposed, CELLS * sizeof(int), 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    long before = peak_mib();

    MPI_Get(local, CELLS, MPI_INT, peer, 0, 1, transposed, win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < CELLS; at++) {
        CHECK(local[at] == 2 * (at % SIDE * SIDE + at / SIDE) + peer, "get: [%d] is wrong", at);
        local[at] = -local[at];
    }
    MPI_Put(local, CELLS, MPI_INT, peer, 0, 1, transposed, win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < CELLS; at++)
        CHECK(exposed[at] == -(2 * at + rank), "put: [%d] is wrong", at);

    CHECK(peak_mib() - before < LIMIT_MIB, "grew by %ld MiB", peak_mib() - before);
    MPI_Win_free(&win);
    return finish("transpose");
}
