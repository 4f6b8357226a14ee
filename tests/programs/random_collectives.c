/* usage: random_collectives SEED ROUNDS [threads]
 * Checks every collective that rsamsh implements against a plain model. All ranks draw the same calls, but each
 * draws its own datatypes and kind of memory, and computes by itself what it must receive. With "threads", two
 * threads do so, each on its own communicator. */
// ranks: 4
#include "random_types.h"

#include <pthread.h>

enum { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, BARRIER, CALLS };
enum { MOST_RANKS = 17, GAP = 0xa5 };

static MPI_Datatype types[TYPES], pair, nothing;
static MPI_Op user_sum;
static int rounds;
/* Whether the job spans hosts. Open MPI's own collectives then carry some calls, so all ranks describe their data by
 * the same datatype, and allgathers and all-to-alls use no derived type. */
static int spans_hosts;

struct round {
    MPI_Comm comm;
    int me, size, number, call, root, in_place, uneven;
    /* Every length is a multiple of `unit` ints, which both of the types divide. */
    int length, unit, type[2];
    uint64_t common, own;
};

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
    MPI_Datatype type;
    MPI_Aint extent;
    int counts[MOST_RANKS], places[MOST_RANKS], is_mappable;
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
    CHECK(!memcmp(s->data, s->model, s->bytes), "round %d: call %d on %d ints, in place %d, uneven %d, is wrong",
          r->number, r->call, r->length, r->in_place, r->uneven);
    release(s->data, s->is_mappable);
    free(s->model);
}

static void transfer(struct round *r)
{
    int size[2], me = r->me, root = r->root, call = r->call, is_typed = below(&r->common, 2);
    is_typed &= !spans_hosts || call <= SCATTER;
    for (int at = 0; at < 2; at++) {
        r->type[at] = is_typed ? below(&r->common, at ? 8 : TYPES) : 0;
        MPI_Type_size(types[r->type[at]], &size[at]);
    }
    for (r->unit = size[0] / 4; r->unit * 4 % size[1];)
        r->unit += size[0] / 4;
    r->length = some_length(r) / 4 + r->unit - 1;
    r->uneven = call != BCAST && below(&r->common, 2);
    r->in_place &= call != BCAST;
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

#define ONE(side) side.counts[0], side.type
#define EACH(side) side.counts, side.places, side.type
    void *from = in_place && call != SCATTER ? MPI_IN_PLACE : out.data;
    void *into = in_place && call == SCATTER ? MPI_IN_PLACE : in.data;
    struct side both = me == root ? out : in;
    switch (call + CALLS * r->uneven) {
    case BCAST: MPI_Bcast(both.data, ONE(both), root, r->comm); break;
    case GATHER: MPI_Gather(from, ONE(out), into, ONE(in), root, r->comm); break;
    case SCATTER: MPI_Scatter(from, ONE(out), into, ONE(in), root, r->comm); break;
    case ALLGATHER: MPI_Allgather(from, ONE(out), into, ONE(in), r->comm); break;
    case ALLTOALL: MPI_Alltoall(from, ONE(out), into, ONE(in), r->comm); break;
    case CALLS + GATHER: MPI_Gatherv(from, ONE(out), into, EACH(in), root, r->comm); break;
    case CALLS + SCATTER: MPI_Scatterv(from, EACH(out), into, ONE(in), root, r->comm); break;
    case CALLS + ALLGATHER: MPI_Allgatherv(from, ONE(out), into, EACH(in), r->comm); break;
    case CALLS + ALLTOALL: MPI_Alltoallv(from, EACH(out), into, EACH(in), r->comm);
    }
    settle(r, &out);
    settle(r, &in);
}

static void add_ints(void *values, void *cells, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int at = 0; at < *count; at++)
        ((int *)cells)[at] += ((int *)values)[at];
}

static uint64_t operand(const struct round *r, int of, int at)
{
    uint64_t state = (uint64_t)at << 32 | r->number << 8 | of;
    below(&state, 1);
    return below(&state, 9) ? state ^ state >> 29 : 0;
}

/* Defines a reduction over type T. Operands are shifted right by `shift` bits, so that signed sums do not overflow
 * and floating-point sums do not round. */
#define REDUCTION(name, T, mpi_type, shift, ops)                                                              \
    static void name(struct round *r)                                                                         \
    {                                                                                                         \
        int op = below(&r->common, ops), count = some_length(r) / sizeof(T), is_mappable[2];                  \
        MPI_Op chosen = (MPI_Op[]){MPI_SUM, MPI_MAX, MPI_MIN, MPI_BXOR, MPI_LAND, user_sum}[op];              \
        int has_result = r->call == ALLREDUCE || r->me == r->root, in_place = r->in_place && has_result;      \
        T *own = memory(r, sizeof(T) * count, is_mappable);                                                   \
        T *result = memory(r, sizeof(T) * (count + 1), is_mappable + 1);                                      \
        for (int at = 0; at < count; at++)                                                                    \
            (in_place ? result : own)[at] = (int64_t)operand(r, r->me, at) >> shift;                          \
        if (r->call == ALLREDUCE)                                                                             \
            MPI_Allreduce(in_place ? MPI_IN_PLACE : own, result, count, mpi_type, chosen, r->comm);           \
        else                                                                                                  \
            MPI_Reduce(in_place ? MPI_IN_PLACE : own, result, count, mpi_type, chosen, r->root, r->comm);     \
        for (int at = 0; has_result && at < count; at++) {                                                    \
            T model = (int64_t)operand(r, 0, at) >> shift;                                                    \
            for (int of = 1; of < r->size; of++) {                                                            \
                T value = (int64_t)operand(r, of, at) >> shift;                                               \
                model = op == 1   ? (value > model ? value : model)                                           \
                        : op == 2 ? (value < model ? value : model)                                           \
                        : op == 3 ? (T)((int64_t)model ^ (int64_t)value)                                      \
                        : op == 4 ? (T)(model && value)                                                       \
                                  : (T)(model + value);                                                       \
            }                                                                                                 \
            CHECK(result[at] == model, "round %d: op %d on " #T " %d of %d is wrong", r->number, op, at, count); \
        }                                                                                                     \
        CHECK(*(uint8_t *)(result + (has_result ? count : 0)) == GAP, "round %d wrote too much", r->number);  \
        release(own, is_mappable[0]);                                                                         \
        release(result, is_mappable[1]);                                                                      \
    }

REDUCTION(of_bytes, uint8_t, MPI_UINT8_T, 0, 5)
REDUCTION(of_shorts, uint16_t, MPI_UINT16_T, 0, 5)
REDUCTION(of_longs, unsigned long, MPI_UNSIGNED_LONG, 0, 5)
REDUCTION(of_ints, int, MPI_INT, 40, 6)
REDUCTION(of_doubles, double, MPI_DOUBLE, 24, 3)

/* Checks that floating-point sums that round have the same bits on every rank, whatever the length and the root. */
static void check_bits(struct round *r)
{
    enum { LONGEST = 9000 };
    float own[LONGEST], sums[LONGEST], again[LONGEST];
    for (int at = 0; at < LONGEST; at++)
        own[at] = (int64_t)operand(r, r->me, at) / 3e9f;
    MPI_Allreduce(own, sums, LONGEST, MPI_FLOAT, MPI_SUM, r->comm);
    for (int count = 9; count <= LONGEST; count *= 10) {
        MPI_Reduce(own, again, count, MPI_FLOAT, MPI_SUM, r->root, r->comm);
        MPI_Bcast(again, count, MPI_FLOAT, r->root, r->comm);
        CHECK(!memcmp(sums, again, 4 * count), "round %d: %d sums differ", r->number, count);
    }
}

static void *run(void *argument)
{
    struct round *r = argument;
    MPI_Comm base = r->comm;
    MPI_Comm_dup(base, &r->comm);
    for (r->number = 0; r->number < rounds; r->number++) {
        if (below(&r->common, 40) == 0) {
            int colours = 1 + (below(&r->common, 3) == 0);
            MPI_Comm_free(&r->comm);
            MPI_Comm_split(base, rank % colours, below(&r->own, 100), &r->comm);
        }
        MPI_Comm_rank(r->comm, &r->me);
        MPI_Comm_size(r->comm, &r->size);
        r->call = below(&r->common, CALLS), r->root = below(&r->common, r->size), r->in_place = below(&r->common, 3) == 0;
        if (r->call < REDUCE)
            transfer(r);
        else if (r->call < BARRIER)
            (void (*[])(struct round *)){of_ints, of_doubles, of_bytes, of_shorts, of_longs}[below(&r->common, 5)](r);
        else if (below(&r->common, 4) || spans_hosts)
            MPI_Barrier(r->comm);
        else
            check_bits(r);
    }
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
    MPI_Op_create(add_ints, 1, &user_sum);
    make_types(seed, pair, types);
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    spans_hosts = neighbours < ranks;
    struct round each[2];
    pthread_t second;
    for (int at = 0; at < threads; at++) {
        each[at] = (struct round){.common = 2 * seed + at, .own = 1000 * seed + 2 * rank + at};
        MPI_Comm_dup(WORLD, &each[at].comm);
    }
    CHECK(threads == 1 || pthread_create(&second, NULL, run, &each[1]) == 0, "no thread");
    run(&each[0]);
    if (threads > 1)
        pthread_join(second, NULL);
    return finish("random_collectives");
}
