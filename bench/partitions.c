/* Times partitioned transfers between two ranks, beside plain messages with the same data. It needs MPI 4's calls.
 * Rank 0 sends all partitions, and rank 1 answers with an empty message. Each row gives the microseconds for that, as
 * the median of several trials in which the three forms take turns.
 * usage: partitions [PARTS BYTES]... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PARTITIONED, MESSAGE_EACH, ONE_MESSAGE, FORMS };
enum { TRIALS = 5 };
static const double TRIAL_SECONDS = 0.02;

static int rank, parts, bytes;
static char *data;
static MPI_Request partitioned, *requests;

static void transfer(int form)
{
    int messages = form == MESSAGE_EACH ? parts : 1, each = form == MESSAGE_EACH ? bytes : parts * bytes;
    if (form == PARTITIONED) {
        MPI_Start(&partitioned);
        for (int at = 0; rank == 0 && at < parts; at++)
            MPI_Pready(at, partitioned);
        MPI_Wait(&partitioned, MPI_STATUS_IGNORE);
    } else {
        for (int at = 0; at < messages; at++)
            if (rank == 0)
                MPI_Isend(data + (size_t)at * each, each, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[at]);
            else
                MPI_Irecv(data + (size_t)at * each, each, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[at]);
        MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    }
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD);
}

/* Returns the seconds for one transfer as rank 0 has seen them, over `repeats`. */
static double time_of(int form, int repeats)
{
    double began = MPI_Wtime();
    for (int at = 0; at < repeats; at++)
        transfer(form);
    double each = (MPI_Wtime() - began) / repeats;
    MPI_Bcast(&each, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return each;
}

static int compare(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static void print_row(void)
{
    double times[FORMS][TRIALS];
    int repeats[FORMS];
    data = memset(malloc((size_t)parts * bytes), 1, (size_t)parts * bytes);
    requests = malloc(parts * sizeof *requests);
    if (rank == 0)
        MPI_Psend_init(data, parts, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &partitioned);
    else
        MPI_Precv_init(data, parts, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &partitioned);
    for (int form = 0; form < FORMS; form++) {
        time_of(form, 2);
        repeats[form] = 1 + TRIAL_SECONDS / time_of(form, 3);
    }
    for (int trial = 0; trial < TRIALS; trial++)
        for (int form = 0; form < FORMS; form++)
            times[form][trial] = time_of(form, repeats[form]);
    for (int form = 0; form < FORMS; form++)
        qsort(times[form], TRIALS, sizeof(double), compare);
    if (rank == 0)
        printf("%8d %8d %12.2f %12.2f %12.2f\n", parts, bytes, 1e6 * times[PARTITIONED][TRIALS / 2],
               1e6 * times[MESSAGE_EACH][TRIALS / 2], 1e6 * times[ONE_MESSAGE][TRIALS / 2]);
    MPI_Request_free(&partitioned);
    free(data), free(requests);
}

int main(int count, char **arguments)
{
    static const int usual[][2] = {{1, 8},     {8, 8},      {8, 1024},    {8, 4096}, {8, 16384},
                                   {8, 65536}, {8, 262144}, {8, 1048576}, {1000, 64}, {100000, 8}};
    int ranks, rows = count > 1 ? count / 2 : (int)(sizeof usual / sizeof *usual);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0)
        printf("%8s %8s %12s %12s %12s\n", "parts", "bytes", "partitioned", "message each", "one message");
    for (int row = 0; row < rows; row++) {
        parts = count == 1 ? usual[row][0] : atoi(arguments[1 + 2 * row]);
        bytes = count == 1 ? usual[row][1] : 2 + 2 * row < count ? atoi(arguments[2 + 2 * row]) : 0;
        if (ranks != 2 || parts < 1 || bytes < 1 || (long long)parts * bytes > 1 << 30) {
            fputs("run this with two ranks, and give pairs of PARTS and BYTES whose product is from 1 to 2^30\n", stderr);
            MPI_Abort(MPI_COMM_WORLD, 2);
        }
        print_row();
    }
    return MPI_Finalize();
}
