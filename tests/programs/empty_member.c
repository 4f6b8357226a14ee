/* A struct whose empty member widens its extent has gaps, in messages, collectives and windows. */
// ranks: 2
#include "check.h"

enum { ELEMENTS = 100, STRIDE = 4, UNTOUCHED = -1 };
static int cells[ELEMENTS * STRIDE];

static void expect(MPI_Aint stride, const char *call)
{
    for (int at = 0; at < ELEMENTS * stride; at++)
        CHECK(rank == 0 || cells[at] == (at % stride ? UNTOUCHED : at), "%s: cell %d is %d", call, at, cells[at]);
    for (int at = 0; at < COUNT(cells); at++)
        cells[at] = rank == 0 ? at : UNTOUCHED;
}

int main(void)
{
    start();
    MPI_Datatype nothing, wide;
    MPI_Aint lowest, extent;
    MPI_Win win;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, STRIDE * sizeof(int)}, (MPI_Datatype[]){MPI_INT, nothing}, &wide);
    MPI_Type_commit(&wide);
    /* Open MPI decides whether the empty member widens the extent, so the program asks for the extent. */
    MPI_Type_get_extent(wide, &lowest, &extent);
    MPI_Aint stride = extent / sizeof(int);
    expect(0, "none");

    if (rank == 0)
        MPI_Send(cells, ELEMENTS, wide, 1, 0, WORLD);
    else
        MPI_Recv(cells, ELEMENTS, wide, 0, 0, WORLD, MPI_STATUS_IGNORE);
    expect(stride, "MPI_Recv");
    MPI_Bcast(cells, ELEMENTS, wide, 0, WORLD);
    expect(stride, "MPI_Bcast");
    MPI_Win_create(cells, sizeof cells, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put(cells, ELEMENTS, wide, 1, 0, ELEMENTS, wide, win);
    MPI_Win_fence(0, win);
    expect(stride, "MPI_Put");
    MPI_Win_free(&win);
    return finish("empty_member");
}
