/* Extends windows.h with two more kinds of window: a created one and a dynamic one, both over memory from
 * MPI_Alloc_mem. */
#include "windows.h"

enum { CREATE_MAPPED = FLAVOURS, DYNAMIC_MAPPED, KINDS };

static inline struct window open_any(int kind, MPI_Aint bytes)
{
    if (kind < FLAVOURS)
        return open_window(kind, bytes, WORLD);
    struct window w = {.flavour = kind};
    MPI_Aint start = 0;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.memory);
    memset(w.memory, 0, bytes);
    if (kind == CREATE_MAPPED) {
        MPI_Win_create(w.memory, bytes, 1, MPI_INFO_NULL, WORLD, &w.win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.memory, bytes);
        MPI_Get_address(w.memory, &start);
    }
    MPI_Allgather(&start, 1, MPI_AINT, w.start, 1, MPI_AINT, WORLD);
    return w;
}

static inline void close_any(struct window *w)
{
    close_window(w);
    if (w->flavour >= FLAVOURS)
        MPI_Free_mem(w->memory);
}
