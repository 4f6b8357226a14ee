/* Makes derived datatypes of many shapes over MPI_INT, from a seed. */
#include "check.h"

enum { TYPES = 24 };

static inline int below(uint64_t *state, int bound)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 33) % bound;
}

/* Returns a random datatype that is built from `inner`. It may have gaps and any order, but has no overlap and a
 * lower bound of 0. */
static inline MPI_Datatype wrap(uint64_t *state, MPI_Datatype inner, MPI_Datatype pair)
{
    MPI_Datatype outer, shape;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(inner, &lower, &extent);
    int count = 1 + below(state, 5), block = 1 + below(state, below(state, 4) ? 4 : 20), gap = below(state, 3);
    switch (below(state, 6)) {
    case 0: MPI_Type_vector(count, block, block + gap, inner, &outer); break;
    case 1: MPI_Type_create_resized(inner, 0, extent + 4 * gap, &outer); break;
    case 2: MPI_Type_indexed(3, (int[]){block, 0, count}, (int[]){count + gap, 1, 0}, inner, &outer); break;
    case 3:
        MPI_Type_create_struct(2, (int[]){count, 1}, (MPI_Aint[]){8 + 4 * gap, 0}, (MPI_Datatype[]){inner, pair}, &shape);
        MPI_Type_create_resized(shape, 0, 8 + 4 * gap + count * extent, &outer);
        MPI_Type_free(&shape);
        break;
    case 4:
        MPI_Type_create_subarray(3, (int[]){3, count + gap, block + 1}, (int[]){2, count, block}, (int[]){1, gap, 1},
                                 MPI_ORDER_C, inner, &outer);
        break;
    default:
        MPI_Type_vector(count, block, -block - gap, inner, &shape);
        MPI_Type_create_hindexed(1, (int[]){1}, (MPI_Aint[]){(count - 1) * (block + gap) * extent}, shape, &outer);
        MPI_Type_free(&shape);
    }
    return outer;
}

/* Fills `types` from the seed `state`. `pair` must be a contiguous datatype of two ints. */
static inline void make_types(uint64_t state, MPI_Datatype pair, MPI_Datatype types[TYPES])
{
    types[0] = MPI_INT;
    for (int at = 1; at < TYPES; at++) {
        int inner = at < 8 ? 0 : below(&state, at), size;
        MPI_Type_size(types[inner], &size);
        types[at] = wrap(&state, size > 2000 ? MPI_INT : types[inner], pair);
        MPI_Type_commit(&types[at]);
    }
}
