/* Each wrong call on a window gets its class of error, touches nothing, and leaves the window usable. */
// ranks: 2
#include "check.h"

#include "any_window.h"

enum { CELLS = 8, BYTES = CELLS * sizeof(int) };

static int kind;

#define EXPECT(expected, call)                                                                       \
    do {                                                                                             \
        int class;                                                                                   \
        MPI_Error_class(call, &class);                                                               \
        CHECK(class == (expected), "window %d: " #call " gave %d, not %d", kind, class, (expected)); \
    } while (0)

static void ignore(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
}

static void try_epochs(MPI_Win win, MPI_Aint start)
{
    int value = 0, peer = 1 - rank, outside = kind == ALLOCATE || kind == SHARED ? MPI_SUCCESS : MPI_ERR_RMA_SYNC;
    EXPECT(outside, MPI_Put(&value, 1, MPI_INT, peer, start, 1, MPI_INT, win));
    EXPECT(outside, MPI_Win_flush(peer, win));
    EXPECT(outside, MPI_Win_flush_local_all(win));
    EXPECT(MPI_ERR_RMA_SYNC, MPI_Win_unlock(peer, win));
    EXPECT(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(win));
    EXPECT(MPI_ERR_RMA_SYNC, MPI_Win_complete(win));
    EXPECT(MPI_ERR_RMA_SYNC, MPI_Win_wait(win));
    EXPECT(MPI_SUCCESS, MPI_Win_sync(win));

    MPI_Info info;
    MPI_Info_create(&info);
    for (int is_set = 1; is_set >= 0; is_set--) {
        MPI_Info_set(info, "no_locks", is_set ? "true" : "false");
        MPI_Win_set_info(win, info);
        EXPECT(is_set ? outside : MPI_SUCCESS, MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win));
        MPI_Win_unlock(peer, win);
    }
    MPI_Info_free(&info);

    EXPECT(MPI_SUCCESS, MPI_Win_fence(0, win));
    EXPECT(MPI_SUCCESS, MPI_Win_lock_all(0, win));
    EXPECT(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win));
    EXPECT(MPI_SUCCESS, MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win));
    EXPECT(MPI_SUCCESS, MPI_Win_unlock(peer, win));
    EXPECT(MPI_SUCCESS, MPI_Win_flush(MPI_PROC_NULL, win));
    EXPECT(MPI_ERR_RANK, MPI_Win_flush(ranks, win));
    EXPECT(MPI_ERR_RANK, MPI_Win_flush_local(-9, win));
}

/* Rank 1's part is the last of a shared window. */
static void try_data(MPI_Win win, MPI_Aint start)
{
    int values[2 * CELLS] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, old[2 * CELLS];
    double real = 1;
    MPI_Datatype backwards, wide;
    MPI_Op own;
    MPI_Type_vector(2, 1, -2 * CELLS, MPI_INT, &backwards);
    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)1 << 62, &wide);
    MPI_Type_commit(&backwards), MPI_Type_commit(&wide);
    MPI_Op_create(ignore, 1, &own);
    EXPECT(MPI_SUCCESS, MPI_Fetch_and_op(NULL, old, MPI_INT, 1, start + BYTES - 4, MPI_NO_OP, win));
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Put(values, CELLS + 1, MPI_INT, 1, start, CELLS + 1, MPI_INT, win));
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Get(old, 1, MPI_INT, 1, start + BYTES - 3, 1, MPI_INT, win));
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Fetch_and_op(values, old, MPI_INT, 1, INT64_MAX, MPI_SUM, win));
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Accumulate(values, 2, MPI_INT, 1, start, 1, backwards, MPI_SUM, win));
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Put(values, 5, MPI_INT, 1, start, 5, wide, win));
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Accumulate(values, 1, MPI_2INT, 1, start + BYTES - 4, 1, MPI_2INT, MPI_MAXLOC, win));
    EXPECT(MPI_SUCCESS, MPI_Put(values, 0, MPI_INT, 1, start + 1000 * BYTES, 0, MPI_INT, win));
    EXPECT(MPI_ERR_TRUNCATE, MPI_Put(values, 2, MPI_INT, 1, start, 1, MPI_INT, win));
    EXPECT(MPI_ERR_TRUNCATE, MPI_Get(old, 1, MPI_INT, 1, start, 2, MPI_INT, win));
    EXPECT(MPI_SUCCESS, MPI_Put(&values[CELLS + 1], 1, MPI_INT, 1, start, 2, MPI_INT, win));
    EXPECT(MPI_ERR_OP, MPI_Fetch_and_op(&real, old, MPI_DOUBLE, 1, start, MPI_BAND, win));
    EXPECT(MPI_ERR_OP, MPI_Fetch_and_op(values, old, MPI_INT, 1, start, MPI_MAXLOC, win));
    EXPECT(MPI_ERR_OP, MPI_Fetch_and_op(values, old, MPI_INT, 1, start, own, win));
    EXPECT(MPI_ERR_TYPE, MPI_Fetch_and_op(values, old, wide, 1, start, MPI_SUM, win));
    EXPECT(MPI_ERR_TYPE, MPI_Compare_and_swap(values, values, old, backwards, 1, start, win));
    MPI_Win_unlock_all(win);
    MPI_Type_free(&backwards), MPI_Type_free(&wide), MPI_Op_free(&own);
}

static void try_memory(struct window *w)
{
    int is_dynamic = kind == DYNAMIC || kind == DYNAMIC_MAPPED, unit, other;
    MPI_Aint size;
    void *base;
    EXPECT(is_dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, MPI_Win_attach(w->win, (char *)w->memory + 4, 4));
    EXPECT(is_dynamic ? MPI_ERR_BASE : MPI_ERR_RMA_FLAVOR, MPI_Win_detach(w->win, &other));
    EXPECT(is_dynamic ? MPI_ERR_RMA_FLAVOR : MPI_SUCCESS, MPI_Win_shared_query(w->win, 1 - rank, &size, &unit, &base));
    CHECK(is_dynamic || (size == (kind == CREATE ? 0 : BYTES) && unit == 1), "window %d: the query gave %ld", kind, size);
}

/* One datatype may name several regions, and one block may run from a region into the next. */
static void try_regions(void)
{
    static int cells[6];
    int values[3] = {7, 8, 9};
    MPI_Aint own, start;
    MPI_Datatype apart;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, &cells[4], 4), MPI_Win_attach(win, &cells[0], 4), MPI_Win_attach(win, &cells[1], 4);
    MPI_Get_address(cells, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, 1 - rank, 0, &start, 1, MPI_AINT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_indexed(2, (int[]){2, 1}, (int[]){0, 4}, MPI_INT, &apart);
    MPI_Type_commit(&apart);
    MPI_Win_fence(0, win);
    EXPECT(MPI_ERR_RMA_RANGE, MPI_Accumulate(values, 3, MPI_INT, 1 - rank, start, 3, MPI_INT, MPI_SUM, win));
    EXPECT(MPI_SUCCESS, MPI_Accumulate(values, 3, MPI_INT, 1 - rank, start, 1, apart, MPI_SUM, win));
    MPI_Win_free(&win);
    CHECK(!memcmp(cells, (int[]){7, 8, 0, 0, 9, 0}, sizeof cells), "the regions are wrong");
}

int main(void)
{
    start();
    for (kind = 0; kind < KINDS; kind++) {
        struct window w = open_any(kind, BYTES);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        try_epochs(w.win, w.start[1 - rank]);
        try_data(w.win, w.start[1]);
        try_memory(&w);
        MPI_Barrier(WORLD);
        CHECK(!memcmp(w.memory, (int[CELLS]){0}, BYTES), "window %d has changed", kind);
        close_any(&w);
    }
    try_regions();
    return finish("window_errors");
}
