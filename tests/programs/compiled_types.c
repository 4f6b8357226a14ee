/* Datatypes that are used often enough to be compiled: each is freed and replaced by another, which tends to get its
 * address, and an index list may name a cell twice. Then every call that moves pairs, which must leave their padding. */
// ranks: 2
// cores: shared
#include "check.h"
#include "random_types.h"
#include "windows.h"

enum { ROUNDS = 12, USES = 8, BLOCKS = 700, LONGEST = 5, CELLS = 8000, PAIRS = 9, PADDING = 0x5a };

/* Sends, gets and accumulates through one index list, which both ranks make from `seed`. Even seeds give overlaps. */
static void try_list(struct window *w, uint64_t seed)
{
    static int starts[BLOCKS], lengths[BLOCKS], cell_of[BLOCKS * LONGEST], values[BLOCKS * LONGEST], old[BLOCKS * LONGEST];
    static int expected[CELLS];
    int count = 0, next = 0, *cells = w->memory, overlaps = seed % 2 == 0;
    for (int block = 0; block < BLOCKS; block++) {
        starts[block] = overlaps && below(&seed, 50) == 0 ? below(&seed, next + 1) : next + below(&seed, 4);
        lengths[block] = 1 + below(&seed, LONGEST);
        next = starts[block] + lengths[block];
        for (int cell = starts[block]; cell < next; cell++)
            values[count] = count, cell_of[count++] = cell;
    }
    MPI_Datatype made, type;
    MPI_Type_indexed(BLOCKS, lengths, starts, MPI_INT, &made);
    MPI_Type_commit(&made);
    memcpy(expected, cells, sizeof expected);
    for (int use = 0; use < USES; use++) {
        /* A duplicate of a compiled type outlives it. */
        if (use == USES - 2) {
            MPI_Type_dup(made, &type);
            MPI_Type_free(&made);
            made = type;
        }
        MPI_Win_fence(0, w->win);
        MPI_Accumulate(values, count, MPI_INT, 1 - rank, w->start[1 - rank], 1, made, MPI_SUM, w->win);
        MPI_Win_fence(0, w->win);
        for (int at = 0; at < count; at++)
            expected[cell_of[at]] += at;
        CHECK(memcmp(cells, expected, sizeof expected) == 0, "%s: wrong sums in use %d", flavours[w->flavour], use);
        for (int by_window = 0; by_window < 2; by_window++) {
            memset(old, -1, sizeof old);
            if (by_window)
                MPI_Get(old, count, MPI_INT, 1 - rank, w->start[1 - rank], 1, made, w->win);
            else
                MPI_Sendrecv(cells, 1, made, 1 - rank, 0, old, count, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Win_fence(0, w->win);
            for (int at = 0; at < count; at++)
                CHECK(old[at] == expected[cell_of[at]], "%s: value %d in use %d", flavours[w->flavour], at, use);
        }
    }
    MPI_Type_free(&made);
}

/* Fetches while it applies each operation. Whole arrays are compared, so any store to the padding is noticed. */
#define TRY_PAIRS(value_type, handle)                                                                              \
    for (int op = 0; op < COUNT(ops); op++)                                                                        \
        for (int count = 1; count <= PAIRS; count += PAIRS - 1) {                                                  \
            struct { value_type value; int index; } before[PAIRS], offered[PAIRS], old[PAIRS], after[PAIRS];       \
            memset(before, PADDING, sizeof before), memset(old, PADDING, sizeof old);                              \
            memset(offered, ~PADDING, sizeof offered);                                                             \
            for (int at = 0; at < count; at++)                                                                     \
                before[at].value = 1, before[at].index = 70000 + at, offered[at].value = at % 2 * 2, offered[at].index = at; \
            memcpy(after, before, sizeof after), memcpy(w->memory, before, sizeof before);                         \
            for (int at = 0; at < count; at++)                                                                     \
                if (ops[op] == MPI_REPLACE || ops[op] == (at % 2 ? MPI_MAXLOC : MPI_MINLOC))                       \
                    after[at].value = offered[at].value, after[at].index = at;                                     \
            MPI_Win_fence(0, w->win);                                                                              \
            if (count == 1)                                                                                        \
                MPI_Fetch_and_op(offered, old, handle, 1 - rank, w->start[1 - rank], ops[op], w->win);             \
            else                                                                                                   \
                MPI_Get_accumulate(offered, count, handle, old, count, handle, 1 - rank, w->start[1 - rank], count, \
                                   handle, ops[op], w->win);                                                       \
            MPI_Win_fence(0, w->win);                                                                              \
            CHECK(memcmp(old, before, sizeof old) == 0 && memcmp(w->memory, after, sizeof after) == 0,             \
                  "%s: operation %d on %d of " #handle, flavours[w->flavour], op, count);                          \
        }

static void try_pairs(struct window *w)
{
    const MPI_Op ops[] = {MPI_REPLACE, MPI_NO_OP, MPI_MAXLOC, MPI_MINLOC};
    TRY_PAIRS(int, MPI_2INT) TRY_PAIRS(short, MPI_SHORT_INT) TRY_PAIRS(double, MPI_DOUBLE_INT)
}

int main(void)
{
    start();
    for (int flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window w = open_window(flavour, CELLS * sizeof(int), WORLD);
        for (int round = 0; round < ROUNDS; round++)
            try_list(&w, round);
        try_pairs(&w);
        close_window(&w);
    }
    return finish("compiled_types");
}
