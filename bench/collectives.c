/* usage: collectives [NAME...]
 * Times collectives in their three forms, from 8 bytes to 64 MiB, with any MPI that has persistent ones. Each line gives
 * the name, the form, the bytes of a rank's longest buffer, and the median microseconds of a call, with those to write
 * the input and read the result. The sizes between the ends are no powers of two. MOST=BYTES leaves out longer ones. */
#include <mpi.h>
#if defined(OPEN_MPI)
#include <mpi-ext.h>
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#define INIT(Name) MPIX_##Name##_init
#else
#define INIT(Name) MPI_##Name##_init
#endif

enum { BLOCKING, IMMEDIATE, PERSISTENT, FORMS };
enum { LONGEST = 64 << 20, SAMPLES = 5, MOST_RANKS = 256 };
static const char *const forms[] = {"blocking", "non-blocking", "persistent"};
static const int sizes[] = {8, 200, 3000, 20000, 150000, 1200000, 10000000, LONGEST};

static int rank, ranks, counts[MOST_RANKS], places[MOST_RANKS], offsets[MOST_RANKS];
static MPI_Datatype floats[MOST_RANKS];
static MPI_Comm comm;
static MPI_Op user_sum, ordered_sum;
static char *in, *out;

static void add(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int at = 0, end = *count; at < end; at++)
        ((float *)right)[at] += ((float *)left)[at];
}

/* The name of each case, its MPI function in two spellings, and its arguments. `n` floats fill the longest buffer, and
 * `each` are one rank's share of those. */
#define CASES(X)                                                                                         \
    X(bcast, Bcast, bcast, rank ? out : in, n, MPI_FLOAT, 0)                                             \
    X(reduce, Reduce, reduce, in, out, n, MPI_FLOAT, MPI_SUM, 0)                                         \
    X(allreduce, Allreduce, allreduce, in, out, n, MPI_FLOAT, MPI_SUM)                                   \
    X(in_place, Allreduce, allreduce, MPI_IN_PLACE, in, n, MPI_FLOAT, MPI_MAX)                           \
    X(user_op, Allreduce, allreduce, in, out, n, MPI_FLOAT, user_sum)                                    \
    X(ordered_op, Allreduce, allreduce, in, out, n, MPI_FLOAT, ordered_sum)                              \
    X(minloc, Allreduce, allreduce, in, out, (n + 3) / 4, MPI_DOUBLE_INT, MPI_MINLOC)                    \
    X(scan, Scan, scan, in, out, n, MPI_FLOAT, MPI_SUM)                                                  \
    X(exscan, Exscan, exscan, in, out, n, MPI_FLOAT, MPI_SUM)                                            \
    X(reduce_scatter, Reduce_scatter, reduce_scatter, in, out, counts, MPI_FLOAT, MPI_SUM)               \
    X(scatter_block, Reduce_scatter_block, reduce_scatter_block, in, out, each, MPI_FLOAT, MPI_SUM)      \
    X(gather, Gather, gather, in, each, MPI_FLOAT, out, each, MPI_FLOAT, 0)                              \
    X(gatherv, Gatherv, gatherv, in, each, MPI_FLOAT, out, counts, places, MPI_FLOAT, 0)                 \
    X(scatter, Scatter, scatter, in, each, MPI_FLOAT, out, each, MPI_FLOAT, 0)                           \
    X(scatterv, Scatterv, scatterv, in, counts, places, MPI_FLOAT, out, each, MPI_FLOAT, 0)              \
    X(allgather, Allgather, allgather, in, each, MPI_FLOAT, out, each, MPI_FLOAT)                        \
    X(allgatherv, Allgatherv, allgatherv, in, each, MPI_FLOAT, out, counts, places, MPI_FLOAT)           \
    X(alltoall, Alltoall, alltoall, in, each, MPI_FLOAT, out, each, MPI_FLOAT)                           \
    X(alltoallv, Alltoallv, alltoallv, in, counts, places, MPI_FLOAT, out, counts, places, MPI_FLOAT)    \
    X(alltoallw, Alltoallw, alltoallw, in, counts, offsets, floats, out, counts, offsets, floats)        \
    X(neighbor_allgather, Neighbor_allgather, neighbor_allgather, in, n / 2, MPI_FLOAT, out, n / 2, MPI_FLOAT) \
    X(neighbor_alltoall, Neighbor_alltoall, neighbor_alltoall, in, n / 2, MPI_FLOAT, out, n / 2, MPI_FLOAT)

/* Makes a blocking call, starts a non-blocking one, or sets up a persistent one. */
typedef void Begin(int form, int n, MPI_Request *request);
#define DEFINE(case, Name, name, ...)                                 \
    static void case(int form, int n, MPI_Request *request)           \
    {                                                                 \
        int each = counts[0];                                         \
        (void)each, (void)n;                                          \
        if (form == BLOCKING)                                         \
            MPI_##Name(__VA_ARGS__, comm);                            \
        else if (form == IMMEDIATE)                                   \
            MPI_I##name(__VA_ARGS__, comm, request);                  \
        else                                                          \
            INIT(Name)(__VA_ARGS__, comm, MPI_INFO_NULL, request);    \
    }
CASES(DEFINE)

static void barrier(int form, int n, MPI_Request *request)
{
    (void)n;
    if (form == BLOCKING)
        MPI_Barrier(comm);
    else if (form == IMMEDIATE)
        MPI_Ibarrier(comm, request);
    else
        INIT(Barrier)(comm, MPI_INFO_NULL, request);
}

/* The seconds that the slowest rank takes for each of `calls` calls. */
static double sample(Begin *begin, int form, int bytes, int calls, MPI_Request *request)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (int call = 0; call < calls; call++) {
        memset(in, 0x3c + call % 2, bytes);
        if (form == PERSISTENT)
            MPI_Start(request);
        else
            begin(form, bytes / 4, request);
        if (form != BLOCKING)
            MPI_Wait(request, MPI_STATUS_IGNORE);
        for (int at = 0; at < bytes; at += 64)
            (void)*(volatile char *)&out[at];
    }
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / calls;
}

static int compare(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static void measure(const char *name, Begin *begin, int form, int bytes)
{
    MPI_Request request;
    double samples[SAMPLES];
    for (int at = 0, each = (bytes / 4 + ranks - 1) / ranks; at < ranks; at++)
        counts[at] = each, places[at] = at * each, offsets[at] = 4 * at * each, floats[at] = MPI_FLOAT;
    if (form == PERSISTENT)
        begin(form, bytes / 4, &request);
    int calls = 1 + 2e-3 / sample(begin, form, bytes, bytes > 1 << 20 ? 1 : 40, &request);
    for (int at = 0; at < SAMPLES; at++)
        samples[at] = sample(begin, form, bytes, calls, &request);
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    qsort(samples, SAMPLES, sizeof *samples, compare);
    if (rank == 0)
        printf("%s %s %d %.3f\n", name, forms[form], bytes, 1e6 * samples[SAMPLES / 2]), fflush(stdout);
}

int main(int count, char **names)
{
#define ROW(case, ...) {#case, case},
    const struct {
        const char *name;
        Begin *begin;
    } cases[] = {{"barrier", barrier}, CASES(ROW)};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > MOST_RANKS)
        fprintf(stderr, "collectives: use at most %d ranks\n", MOST_RANKS), MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Op_create(add, 1, &user_sum);
    MPI_Op_create(add, 0, &ordered_sum);
    in = calloc(LONGEST + 4 * MOST_RANKS, 1), out = calloc(LONGEST + 4 * MOST_RANKS, 1);
    long most = getenv("MOST") ? atol(getenv("MOST")) : LONGEST;
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        int is_chosen = count == 1;
        for (int name = 1; name < count; name++)
            is_chosen |= strcmp(names[name], cases[at].name) == 0;
        /* Each case has a new ring, so that none gains by what another has set up. */
        MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){1}, 0, &comm);
        for (int form = 0; is_chosen && form < FORMS; form++)
            for (size_t size = 0; size < (at == 0 ? 1 : sizeof sizes / sizeof *sizes) && sizes[size] <= most; size++)
                measure(cases[at].name, cases[at].begin, form, sizes[size]);
        MPI_Comm_free(&comm);
    }
    return MPI_Finalize();
}
