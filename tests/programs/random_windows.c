/* usage: random_windows SEED EPOCHS
 * Random operations with random datatypes, in every kind of window and epoch, against a plain model.
 *
 * All ranks draw the same plan, and each keeps a model of every window. A window has a zone for each origin, in which
 * an epoch has one put, one get, or a sequence of accumulates whose order matters; and a zone that all add to. */
// ranks: 3
#include "random_types.h"

#include "any_window.h"

enum { ZONE = 60000, MOST_RANKS = 8, MOST_CALLS = 4 * MOST_RANKS, GAP = -7 };
enum { FENCE, PSCW, LOCK_SHARED, LOCK_EXCLUSIVE, LOCK_ALL, EPOCH_KINDS };
enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP };

static uint64_t state;
static MPI_Datatype types[TYPES];
static int *model[MOST_RANKS], *numbers, epoch;

/* The layout of a buffer: `count` elements of a datatype, and the index in the buffer of each int in them. */
struct shape {
    MPI_Datatype type;
    int count, ints, span, *places;
};

/* A call that this rank has made. Its buffers are kept and checked when the epoch ends. */
static struct call {
    struct shape result;
    int *origin, *fetched, *expected, compare;
} calls[MOST_CALLS];
static MPI_Request requests[MOST_CALLS];
static int issued;

static struct shape shape_of(MPI_Datatype type, int count)
{
    MPI_Aint lower, extent, true_extent;
    int size, position = 0;
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_get_true_extent(type, &lower, &true_extent);
    struct shape shape = {type, count, count * size / 4, (lower + true_extent + (count - 1) * extent) / 4, NULL};
    if (shape.span <= ZONE) {
        shape.places = zeroed(4 * shape.ints);
        MPI_Pack(numbers, count, type, shape.places, 4 * shape.ints, &position, MPI_COMM_SELF);
    }
    return shape;
}

/* Draws a shape that fits a zone. Unless `ints` is 0, the shape has exactly that many ints. */
static struct shape draw_shape(int ints)
{
    for (;;) {
        MPI_Datatype type = types[below(&state, 3) ? below(&state, TYPES) : 0];
        int size, most = (int[]){1, 8, 300, ZONE}[below(&state, 4)];
        MPI_Type_size(type, &size);
        if (ints % (size / 4) != 0)
            continue;
        struct shape shape = shape_of(type, ints ? ints / (size / 4) : 1 + below(&state, most));
        if (shape.places)
            return shape;
    }
}

static int combine(MPI_Op op, int old, int operand)
{
    return op == MPI_SUM       ? old + operand
           : op == MPI_MAX     ? (operand > old ? operand : old)
           : op == MPI_BXOR    ? old ^ operand
           : op == MPI_REPLACE ? operand
                               : old;
}

static int *gaps(int ints)
{
    int *buffer = zeroed(4 * ints);
    for (int at = 0; at < ints; at++)
        buffer[at] = GAP;
    return buffer;
}

/* Applies a call to the model, and makes it if it is this rank's. */
static void call(struct window *w, int origin, int target, int zone, int what, MPI_Op op, int is_passive)
{
    struct shape to = what >= FETCH_AND_OP ? shape_of(MPI_INT, 1) : draw_shape(0);
    struct shape from = what >= FETCH_AND_OP ? shape_of(MPI_INT, 1) : draw_shape(to.ints);
    struct call c = {what >= FETCH_AND_OP ? shape_of(MPI_INT, 1) : draw_shape(to.ints), gaps(from.span), NULL, NULL, 0};
    int first = zone * ZONE + below(&state, 1 + (below(&state, 2) ? ZONE - to.span : (ZONE - to.span) % 4));
    int seed = below(&state, 1000), has_request = below(&state, 2) && is_passive, *cells = model[target] + first;
    c.fetched = gaps(c.result.span), c.expected = gaps(c.result.span), c.compare = cells[0] + below(&state, 2);
    for (int at = 0; at < to.ints; at++) {
        int *cell = &cells[to.places[at]], operand = c.origin[from.places[at]] = pattern(at, seed);
        if (what != PUT && what != ACCUMULATE)
            c.expected[c.result.places[at]] = *cell;
        *cell = what == COMPARE_AND_SWAP && *cell != c.compare ? *cell : combine(op, *cell, operand);
    }
    free(to.places), free(from.places), free(c.result.places);
    if (origin != rank)
        return free(c.origin), free(c.fetched), free(c.expected);

    calls[issued] = c;
    MPI_Request *request = &requests[issued];
    *request = MPI_REQUEST_NULL;
#define ORIGIN c.origin, from.count, from.type
#define RESULT c.fetched, c.result.count, c.result.type
#define PLACE target, w->start[target] + 4 * first
#define EITHER(plain, requesting, ...) has_request ? requesting(__VA_ARGS__, w->win, request) : plain(__VA_ARGS__, w->win)
    switch (what) {
    case PUT: EITHER(MPI_Put, MPI_Rput, ORIGIN, PLACE, to.count, to.type); break;
    case GET: EITHER(MPI_Get, MPI_Rget, RESULT, PLACE, to.count, to.type); break;
    case ACCUMULATE: EITHER(MPI_Accumulate, MPI_Raccumulate, ORIGIN, PLACE, to.count, to.type, op); break;
    case GET_ACCUMULATE: EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, ORIGIN, RESULT, PLACE, to.count, to.type, op); break;
    case FETCH_AND_OP: MPI_Fetch_and_op(c.origin, c.fetched, MPI_INT, PLACE, op, w->win); break;
    default: MPI_Compare_and_swap(c.origin, &calls[issued].compare, c.fetched, MPI_INT, PLACE, w->win);
    }
    issued++;
    /* Completing the request, with no flush, must deliver the result and release the origin's buffer. */
    if (*request != MPI_REQUEST_NULL && pattern(issued, epoch) % 2) {
        MPI_Wait(request, MPI_STATUS_IGNORE);
        memset(c.origin, 0x55, 4 * from.span);
        CHECK(!memcmp(c.fetched, c.expected, 4 * c.result.span), "epoch %d: a request of kind %d came early", epoch, what);
    }
}

static void visit(struct window *w, int origin, int target, int is_passive)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
    int plan = below(&state, 5);
    if (plan <= GET)
        call(w, origin, target, origin, plan, plan == PUT ? MPI_REPLACE : MPI_NO_OP, is_passive);
    for (int left = plan > GET ? below(&state, 4) : 0; left > 0; left--) {
        int what = ACCUMULATE + below(&state, 4);
        MPI_Op op = ops[below(&state, what == ACCUMULATE ? 4 : 5)];
        call(w, origin, target, origin, what, what == COMPARE_AND_SWAP ? MPI_REPLACE : op, is_passive);
    }
    if (below(&state, 2))
        call(w, origin, target, ranks, ACCUMULATE, MPI_SUM, is_passive);
}

static void run_epoch(struct window *w, MPI_Group all)
{
    int kind = below(&state, EPOCH_KINDS), is_each = kind == LOCK_SHARED || kind == LOCK_EXCLUSIVE;
    if (kind == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    else if (kind == PSCW)
        MPI_Win_post(all, 0, w->win), MPI_Win_start(all, 0, w->win);
    else if (kind == LOCK_ALL)
        MPI_Win_lock_all(0, w->win);
    for (int origin = 0; origin < ranks; origin++)
        for (int target = 0; target < ranks; target++) {
            if (is_each && origin == rank)
                MPI_Win_lock(kind == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, w->win);
            visit(w, origin, target, kind >= LOCK_SHARED);
            int flush = below(&state, 6);
            if (kind >= LOCK_SHARED && origin == rank && flush < 4)
                flush < 2 ? (flush ? MPI_Win_flush : MPI_Win_flush_local)(target, w->win)
                          : (flush == 2 ? MPI_Win_flush_all : MPI_Win_flush_local_all)(w->win);
            if (is_each && origin == rank)
                MPI_Win_unlock(target, w->win);
        }
    if (kind == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    else if (kind == PSCW)
        MPI_Win_complete(w->win), MPI_Win_wait(w->win);
    else if (kind == LOCK_ALL)
        MPI_Win_unlock_all(w->win);
    if (kind >= LOCK_SHARED)
        MPI_Barrier(WORLD);

    CHECK(!memcmp(w->memory, model[rank], 4 * ZONE * (ranks + 1)), "epoch %d of kind %d: window %d is wrong", epoch, kind, w->flavour);
    MPI_Waitall(issued, requests, MPI_STATUSES_IGNORE);
    for (; issued > 0; issued--) {
        struct call *c = &calls[issued - 1];
        CHECK(!memcmp(c->fetched, c->expected, 4 * c->result.span), "epoch %d of kind %d: a result is wrong", epoch, kind);
        free(c->origin), free(c->fetched), free(c->expected);
    }
    MPI_Barrier(WORLD);
}

int main(int count, char **arguments)
{
    start();
    CHECK(count == 3 && ranks <= MOST_RANKS, "see the usage");
    MPI_Group all;
    MPI_Datatype pair;
    MPI_Comm_group(WORLD, &all);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    make_types(state = atoi(arguments[1]), pair, types);
    numbers = zeroed(4 * ZONE);
    for (int at = 0; at < ZONE; at++)
        numbers[at] = at;
    for (int kind = 0; kind < KINDS; kind++) {
        struct window w = open_any(kind, 4 * ZONE * (ranks + 1));
        for (int owner = 0; owner < ranks; owner++)
            free(model[owner]), model[owner] = zeroed(4 * ZONE * (ranks + 1));
        for (int left = atoi(arguments[2]); left > 0; left--, epoch++)
            run_epoch(&w, all);
        close_any(&w);
    }
    return finish("random_windows");
}
