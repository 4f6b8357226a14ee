/* usage: random_collectives SEED ROUNDS [threads]
 * Checks every collective, in every form, against a plain model. All ranks draw the same calls, but each draws its own
 * datatypes and kind of memory, and computes by itself what it must receive. Other collectives are under way meanwhile.
 * With "threads", two threads do so, each on its own communicator. */
// ranks: 4
#include "random_elements.h"

#include "forms.h"

#include <pthread.h>

enum { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, NEIGHBOURS, REDUCE, ALLREDUCE, SCAN, EXSCAN, SLICES, BARRIER, CALLS };
enum { MOST_RANKS = 17, GAP = 0xa5, BESIDE = 4, DEGREE = 4 };

static MPI_Datatype types[TYPES], pair, nothing;
static int rounds;
/* Whether the job spans hosts. Open MPI's own collectives then carry some calls, so all ranks describe their data by
 * the same datatype, and allgathers and all-to-alls use no derived type. */
static int spans_hosts;

struct round {
    MPI_Comm comm;
    int me, size, number, call, form, root, in_place, uneven;
    /* Every length is a multiple of `unit` ints, which both of the types divide. */
    int length, unit, type[2];
    uint64_t seed, common, own;
};

/* Ends the call that BEGIN has begun. A persistent one whose input is not overwritten is sometimes started often enough
 * to get shared memory. */
static void complete(struct round *r, MPI_Request *request)
{
    int starts = r->form != PERSISTENT ? 1 : r->in_place || r->length > 4096 || below(&r->common, 3) ? 1 : 26;
    while (starts--) {
        if (r->form == PERSISTENT)
            MPI_Start(request);
        for (int tests = below(&r->own, 3), is_done; tests > 0; tests--)
            MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    }
    if (r->form == PERSISTENT)
        MPI_Request_free(request);
}

#define CALL(Name, name, ...) (BEGIN(r->form, &request, Name, name, __VA_ARGS__), complete(r, &request))

/* Draws a length in bytes, mostly at or just beside a length at which rsamsh changes its algorithm. */
static int some_length(struct round *r)
{
    int share = 65536 / (r->size > 1 ? r->size - 1 : 1) / 64 * 64;
    const int edges[] = {0, 8, 48 / r->size, 48, 64, 1024 * r->size, share, share * r->size,
                         16384, 32768, 49152, 65536, 131072, 262144};
    int length = edges[below(&r->common, COUNT(edges))] + 4 * (below(&r->common, 5) - 2);
    return below(&r->common, 4) == 0 ? below(&r->common, 20000) : length < 0 ? 0 : length;
}

static void *memory(struct round *r, size_t bytes, int *is_mappable)
{
    void *block;
    if ((*is_mappable = below(&r->own, 2)))
        MPI_Alloc_mem(bytes + 1, MPI_INFO_NULL, &block);
    else
        block = malloc(bytes + 1);
    return memset(block, GAP, bytes);
}

static void release(void *block, int is_mappable)
{
    if (is_mappable)
        MPI_Free_mem(block);
    else
        free(block);
}

/* Returns how many ints rank `from` sends to rank `to` in this round. Every rank computes the same number. */
static int ints(const struct round *r, int from, int to)
{
    uint64_t state = r->number + 100 * (r->in_place ? from * to + from + to : from * MOST_RANKS + to);
    below(&state, 1);
    return (r->uneven ? r->length * below(&state, 3) / 2 : r->length) / r->unit * r->unit;
}

/* The send side or the receive side of a call: a buffer with a block for each peer, and a `model` of what the buffer
 * must hold afterwards. */
struct side {
    MPI_Datatype type, types[MOST_RANKS];
    MPI_Aint extent, far_starts[MOST_RANKS];
    int counts[MOST_RANKS], places[MOST_RANKS], starts[MOST_RANKS], is_mappable;
    size_t bytes;
    char *data, *model;
};

static void lay_out(struct round *r, struct side *s, int blocks, const int *lengths)
{
    int size, end = 0, choice = below(spans_hosts ? &r->common : &r->own, 3);
    MPI_Aint lower;
    s->type = choice < 2 ? types[r->type[choice]] : MPI_INT;
    MPI_Type_size(s->type, &size);
    MPI_Type_get_extent(s->type, &lower, &s->extent);
    for (int at = 0; at < blocks; at++) {
        int block = r->uneven ? blocks - 1 - at : at;
        s->counts[block] = lengths[block] * 4 / size;
        s->places[block] = end;
        s->far_starts[block] = s->starts[block] = end * s->extent;
        s->types[block] = s->type;
        end += s->counts[block] + r->uneven;
    }
    if (end == 0 && choice == 0 && !spans_hosts)
        s->type = nothing, s->counts[0] = 1;
    s->bytes = end * s->extent + 64;
    s->data = memory(r, s->bytes, &s->is_mappable);
    s->model = memset(malloc(s->bytes), GAP, s->bytes);
}

static void store(const struct round *r, struct side *s, char *buffer, int block, int from, int to)
{
    int count = ints(r, from, to), position = 0, *values = malloc(4 * count + 1);
    for (int at = 0; at < count; at++)
        values[at] = at * 7919 + from * 131 + to * 17 + r->number;
    if (count)
        MPI_Unpack(values, 4 * count, &position, buffer + s->places[block] * s->extent, s->counts[block], s->type, r->comm);
    free(values);
}

static void settle(const struct round *r, struct side *s)
{
    CHECK(!memcmp(s->data, s->model, s->bytes), "round %d: %s call %d on %d ints, in place %d, uneven %d, is wrong",
          r->number, forms[r->form], r->call, r->length, r->in_place, r->uneven);
    release(s->data, s->is_mappable);
    free(s->model);
}

/* Draws the two datatypes and the length of a call that only moves data. */
static void draw_blocks(struct round *r)
{
    int size[2], is_typed = below(&r->common, 2) && (!spans_hosts || r->call <= SCATTER || r->call == NEIGHBOURS);
    for (int at = 0; at < 2; at++) {
        r->type[at] = is_typed ? below(&r->common, at ? 8 : TYPES) : 0;
        MPI_Type_size(types[r->type[at]], &size[at]);
    }
    for (r->unit = size[0] / 4; r->unit * 4 % size[1];)
        r->unit += size[0] / 4;
    r->length = some_length(r) / 4 + r->unit - 1;
    r->uneven = r->call != BCAST && below(&r->common, 2);
    r->in_place &= r->call != BCAST && r->call != NEIGHBOURS;
}

#define ONE(side) side.counts[0], side.type
#define EACH(side) side.counts, side.places, side.type
/* The arguments of MPI_Alltoallw, whose displacements are in bytes. */
#define TYPED(side, starts) side.counts, side.starts, side.types

static void transfer(struct round *r)
{
    int me = r->me, root = r->root, call = r->call;
    MPI_Request request;
    draw_blocks(r);
    int is_personal = call == SCATTER || call == ALLTOALL, has_one_source = call == BCAST || call == SCATTER;
    int outs = has_one_source && me != root ? 0 : is_personal ? r->size : 1;
    int ins = call == GATHER && me != root ? 0 : has_one_source ? 1 : r->size;
    int in_place = r->in_place && (me == root || call >= ALLGATHER), reader = is_personal ? me : 0;
    int lengths[MOST_RANKS] = {0};
    struct side out = {0}, in = {0};
    for (int to = 0; to < outs; to++)
        lengths[to] = ints(r, me, to);
    lay_out(r, &out, outs, lengths);
    for (int to = 0; to < outs; to++)
        store(r, &out, out.data, to, me, to), store(r, &out, out.model, to, me, to);
    for (int at = 0; at < ins; at++)
        lengths[at] = ints(r, has_one_source ? root : at, reader);
    lay_out(r, &in, ins, lengths);
    for (int at = 0; at < ins; at++) {
        if (!(has_one_source && me == root && (in_place || call == BCAST)))
            store(r, &in, in.model, at, has_one_source ? root : at, reader);
        if (in_place && call != SCATTER && (call == ALLTOALL || at == me))
            store(r, &in, in.data, at, me, is_personal ? at : 0);
    }

    void *from = in_place && call != SCATTER ? MPI_IN_PLACE : out.data;
    void *into = in_place && call == SCATTER ? MPI_IN_PLACE : in.data;
    struct side both = me == root ? out : in;
    switch (call + CALLS * r->uneven) {
    case BCAST: CALL(Bcast, bcast, both.data, ONE(both), root, r->comm); break;
    case GATHER: CALL(Gather, gather, from, ONE(out), into, ONE(in), root, r->comm); break;
    case SCATTER: CALL(Scatter, scatter, from, ONE(out), into, ONE(in), root, r->comm); break;
    case ALLGATHER: CALL(Allgather, allgather, from, ONE(out), into, ONE(in), r->comm); break;
    case ALLTOALL: CALL(Alltoall, alltoall, from, ONE(out), into, ONE(in), r->comm); break;
    case CALLS + GATHER: CALL(Gatherv, gatherv, from, ONE(out), into, EACH(in), root, r->comm); break;
    case CALLS + SCATTER: CALL(Scatterv, scatterv, from, EACH(out), into, ONE(in), root, r->comm); break;
    case CALLS + ALLGATHER: CALL(Allgatherv, allgatherv, from, ONE(out), into, EACH(in), r->comm); break;
    default:
        if (below(&r->common, 2))
            CALL(Alltoallv, alltoallv, from, EACH(out), into, EACH(in), r->comm);
        else
            CALL(Alltoallw, alltoallw, from, TYPED(out, starts), into, TYPED(in, starts), r->comm);
    }
    settle(r, &out);
    settle(r, &in);
}

/* A communicator with a topology, and for each of this rank's incoming edges its source and that rank's block for it. */
struct graph {
    MPI_Comm comm;
    int sources[DEGREE], blocks[DEGREE];
};

/* Draws a grid of two dimensions, or a graph of either kind. In the graphs, rank `i` has an edge to `i + offset` for
 * each of some offsets, which may repeat or be 0. */
static struct graph draw_graph(struct round *r)
{
    struct graph g = {0};
    int kind = below(&r->common, 3), offsets[DEGREE], ones[DEGREE] = {1, 1, 1, 1}, edges[DEGREE * MOST_RANKS], ends[MOST_RANKS];
    if (kind == 0) {
        int dims[2] = {0}, periods[2] = {below(&r->common, 2), below(&r->common, 2)};
        MPI_Dims_create(r->size, 2, dims);
        MPI_Cart_create(r->comm, 2, dims, periods, 0, &g.comm);
        for (int at = 0; at < DEGREE; at += 2) {
            MPI_Cart_shift(g.comm, at / 2, 1, &g.sources[at], &g.sources[at + 1]);
            g.blocks[at] = at + 1, g.blocks[at + 1] = at;
        }
        return g;
    }
    /* A graph that is not distributed must be symmetric, so there each offset is followed by its opposite. */
    for (int at = 0; at < DEGREE; at++)
        offsets[at] = kind == 1 && at % 2 ? (r->size - offsets[at - 1]) % r->size : below(&r->common, r->size);
    for (int at = 0; at < DEGREE * r->size; at++)
        edges[at] = (at / DEGREE + offsets[at % DEGREE]) % r->size, ends[at / DEGREE] = at + 1;
    for (int at = 0; at < DEGREE; at++) {
        int twins = 0, *block = &g.blocks[at];
        g.sources[at] = kind == 1 ? edges[DEGREE * r->me + at] : (r->me + r->size - offsets[at]) % r->size;
        for (int earlier = 0; earlier < at; earlier++)
            twins += g.sources[earlier] == g.sources[at];
        while (edges[DEGREE * g.sources[at] + *block] != r->me || twins-- > 0)
            ++*block;
    }
    if (kind == 1)
        MPI_Graph_create(r->comm, r->size, ends, edges, 0, &g.comm);
    else
        MPI_Dist_graph_create_adjacent(r->comm, DEGREE, g.sources, ones, DEGREE, edges + DEGREE * r->me, ones, MPI_INFO_NULL, 0, &g.comm);
    return g;
}

static void neighbours(struct round *r)
{
    struct graph g = draw_graph(r);
    struct side out = {0}, in = {0};
    int is_personal = below(&r->common, 2), outs = is_personal ? DEGREE : 1, lengths[MOST_RANKS];
    MPI_Request request;
    draw_blocks(r);
    for (int at = 0; at < outs; at++)
        lengths[at] = ints(r, r->me, at);
    lay_out(r, &out, outs, lengths);
    for (int at = 0; at < outs; at++)
        store(r, &out, out.data, at, r->me, at), store(r, &out, out.model, at, r->me, at);
    for (int at = 0; at < DEGREE; at++)
        lengths[at] = ints(r, g.sources[at] == MPI_PROC_NULL ? 0 : g.sources[at], is_personal * g.blocks[at]);
    lay_out(r, &in, DEGREE, lengths);
    for (int at = 0; at < DEGREE; at++)
        if (g.sources[at] != MPI_PROC_NULL)
            store(r, &in, in.model, at, g.sources[at], is_personal * g.blocks[at]);
    /* Open MPI leaves an empty allgather early on just the ranks whose count is 0, and its own modules hang then too. */
    if (!r->uneven && ints(r, 0, 0) == 0)
        out.counts[0] = in.counts[0] = 0;
    if (!is_personal && !r->uneven)
        CALL(Neighbor_allgather, neighbor_allgather, out.data, ONE(out), in.data, ONE(in), g.comm);
    else if (!is_personal)
        CALL(Neighbor_allgatherv, neighbor_allgatherv, out.data, ONE(out), in.data, EACH(in), g.comm);
    else if (!r->uneven)
        CALL(Neighbor_alltoall, neighbor_alltoall, out.data, ONE(out), in.data, ONE(in), g.comm);
    else if (below(&r->common, 2))
        CALL(Neighbor_alltoallv, neighbor_alltoallv, out.data, EACH(out), in.data, EACH(in), g.comm);
    else
        CALL(Neighbor_alltoallw, neighbor_alltoallw, out.data, TYPED(out, far_starts), in.data, TYPED(in, far_starts), g.comm);
    settle(r, &out);
    settle(r, &in);
    MPI_Comm_free(&g.comm);
}

static uint64_t operand(const struct round *r, int of, int at)
{
    uint64_t state = (uint64_t)at << 32 | r->number << 8 | of;
    below(&state, 1);
    return below(&state, 9) ? state ^ state >> 29 : 0;
}

/* Lays out in the model of `s` the reduction, over the ranks from `first` to `last`, of `count` elements from `start`
 * on. */
static void store_reduced(const struct round *r, struct element e, struct side *s, int first, int last, int start, int count)
{
    int values = count * e.values, position = 0;
    char *packed = malloc(values * e.size + 1), next[16];
    for (int at = 0; at < values; at++) {
        e.make(operand(r, first, start * e.values + at), packed + at * e.size);
        for (int of = first + 1; of <= last; of++) {
            e.make(operand(r, of, start * e.values + at), next);
            e.fold(e.op, packed + at * e.size, next);
        }
    }
    if (count)
        MPI_Unpack(packed, values * e.size, &position, s->model, count, e.type, r->comm);
    free(packed);
}

static void reduction(struct round *r)
{
    struct element e = draw_element(&r->common);
    int call = r->call, me = r->me, counts[MOST_RANKS], start = 0, total = 0;
    int count = (r->length = some_length(r)) / (e.size * e.values) + (e.type == huge);
    MPI_Request request;
    r->uneven = call == SLICES && below(&r->common, 2);
    for (int of = 0; of < r->size; of++) {
        counts[of] = call != SLICES ? count : (r->uneven ? count * below(&r->common, 3) : count + r->size - 1) / r->size;
        start += call == SLICES && of < me ? counts[of] : 0;
        total = call == SLICES ? total + counts[of] : count;
    }
    int has_result = call == REDUCE ? me == r->root : call != EXSCAN || me > 0;
    int in_place = r->in_place && (call != REDUCE || has_result);
    struct side out = {0}, in = {0};
    for (struct side *s = &out; s; s = s == &out ? &in : NULL) {
        MPI_Aint lower;
        MPI_Type_get_extent(e.type, &lower, &s->extent);
        s->bytes = total * s->extent + 64;
        s->data = memory(r, s->bytes, &s->is_mappable);
        s->model = memset(malloc(s->bytes), GAP, s->bytes);
        if ((s == &in) == in_place)
            store_reduced(r, e, s, me, me, 0, total);
        memcpy(s->data, s->model, s->bytes);
    }
    if (has_result)
        store_reduced(r, e, &in, 0, call == SCAN ? me : call == EXSCAN ? me - 1 : r->size - 1, start, counts[me]);

    void *from = in_place ? MPI_IN_PLACE : out.data;
    switch (call + CALLS * r->uneven) {
    case REDUCE: CALL(Reduce, reduce, from, in.data, count, e.type, e.op, r->root, r->comm); break;
    case ALLREDUCE: CALL(Allreduce, allreduce, from, in.data, count, e.type, e.op, r->comm); break;
    case SCAN: CALL(Scan, scan, from, in.data, count, e.type, e.op, r->comm); break;
    case EXSCAN: CALL(Exscan, exscan, from, in.data, count, e.type, e.op, r->comm); break;
    case SLICES: CALL(Reduce_scatter_block, reduce_scatter_block, from, in.data, counts[me], e.type, e.op, r->comm); break;
    default: CALL(Reduce_scatter, reduce_scatter, from, in.data, counts, e.type, e.op, r->comm);
    }
    /* MPI leaves the rest of a reduce-scatter's buffer undefined, and Open MPI's own modules use it. */
    if (spans_hosts && call == SLICES && in_place)
        in.bytes = counts[me] * in.extent;
    settle(r, &out);
    settle(r, &in);
}

/* Checks that floating-point sums that round have the same bits on every rank, whatever the form, the length and the
 * root. */
static void check_bits(struct round *r)
{
    enum { LONGEST = 9000 };
    float own[LONGEST], sums[LONGEST], again[LONGEST];
    for (int at = 0; at < LONGEST; at++)
        own[at] = (int64_t)operand(r, r->me, at) / 3e9f;
    MPI_Allreduce(own, sums, LONGEST, MPI_FLOAT, MPI_SUM, r->comm);
    MPI_Request request;
    for (int count = 9; count <= LONGEST; count *= 10) {
        r->length = 4 * count;
        CALL(Reduce, reduce, own, again, count, MPI_FLOAT, MPI_SUM, r->root, r->comm);
        MPI_Bcast(again, count, MPI_FLOAT, r->root, r->comm);
        CHECK(!memcmp(sums, again, 4 * count), "round %d: %d sums differ", r->number, count);
        int share = count / r->size;
        CALL(Reduce_scatter_block, reduce_scatter_block, own, again, share, MPI_FLOAT, MPI_SUM, r->comm);
        CHECK(!memcmp(sums + r->me * share, again, 4 * share), "round %d: %d scattered sums differ", r->number, share);
    }
}

/* A non-blocking sum that stays under way during later rounds. */
struct beside {
    MPI_Request request;
    int values[3000], count, wanted;
};

static void end_beside(struct beside *b)
{
    MPI_Wait(&b->request, MPI_STATUS_IGNORE);
    for (int at = 0; at < b->count; at++)
        CHECK(b->values[at] == b->wanted, "a sum beside the other calls is wrong");
}

static void start_beside(struct round *r, struct beside *b)
{
    end_beside(b);
    b->count = 1 + below(&r->common, 2) * below(&r->common, COUNT(b->values));
    b->wanted = r->size * r->number + r->size * (r->size - 1) / 2;
    for (int at = 0; at < b->count; at++)
        b->values[at] = r->number + r->me;
    MPI_Iallreduce(MPI_IN_PLACE, b->values, b->count, MPI_INT, MPI_SUM, r->comm, &b->request);
}

static void *run(void *argument)
{
    struct round *r = argument;
    MPI_Comm base = r->comm;
    MPI_Request request;
    struct beside besides[BESIDE];
    for (int at = 0; at < BESIDE; at++)
        besides[at].request = MPI_REQUEST_NULL, besides[at].count = 0;
    MPI_Comm_dup(base, &r->comm);
    for (r->number = 0; r->number < rounds; r->number++) {
        /* The halves of a split communicator draw different amounts, so each round starts afresh. */
        below(&r->seed, 1);
        r->common = r->seed ^ r->seed >> 31;
        if (below(&r->common, 80) == 0) {
            int colours = 1 + (below(&r->common, 3) == 0);
            MPI_Comm_free(&r->comm);
            MPI_Comm_split(base, rank % colours, below(&r->own, 100), &r->comm);
        }
        MPI_Comm_rank(r->comm, &r->me);
        MPI_Comm_size(r->comm, &r->size);
        r->call = below(&r->common, CALLS), r->root = below(&r->common, r->size), r->in_place = below(&r->common, 3) == 0;
        r->form = below(&r->common, FORMS);
        if (below(&r->common, 4) == 0)
            start_beside(r, &besides[below(&r->own, BESIDE)]);
        if (r->call < NEIGHBOURS)
            transfer(r);
        else if (r->call == NEIGHBOURS)
            neighbours(r);
        else if (r->call < BARRIER)
            reduction(r);
        else if (below(&r->common, 4) || spans_hosts)
            r->length = 0, CALL(Barrier, barrier, r->comm);
        else
            check_bits(r);
    }
    for (int at = 0; at < BESIDE; at++)
        end_beside(&besides[at]);
    return NULL;
}

int main(int count, char **arguments)
{
    int threads = count > 3 ? 2 : 1, seed = atoi(arguments[1]), provided, neighbours;
    MPI_Init_thread(NULL, NULL, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(ranks <= MOST_RANKS, "too many ranks");
    rounds = atoi(arguments[2]);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    make_types(seed, pair, types);
    make_elements(types);
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    spans_hosts = neighbours < ranks;
    struct round each[2];
    pthread_t second;
    for (int at = 0; at < threads; at++) {
        each[at] = (struct round){.seed = 2 * seed + at, .own = 1000 * seed + 2 * rank + at};
        MPI_Comm_dup(WORLD, &each[at].comm);
    }
    CHECK(threads == 1 || pthread_create(&second, NULL, run, &each[1]) == 0, "no thread");
    run(&each[0]);
    if (threads > 1)
        pthread_join(second, NULL);
    return finish("random_collectives");
}
