/* Where the parts of a shared window need not follow each other, an empty one has no address, as with osc/sm. */
// ranks: 2
#include "check.h"

int main(void)
{
    start();
    MPI_Info info;
    MPI_Win win;
    MPI_Aint size;
    void *base;
    int unit;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(rank == 0 ? 8 : 0, 1, info, WORLD, &base, &win);
    MPI_Win_shared_query(win, 1, &size, &unit, &base);
    CHECK(size == 0 && base == NULL, "the empty part is at %p", base);
    MPI_Win_free(&win);
    return finish("empty_with_gaps");
}
