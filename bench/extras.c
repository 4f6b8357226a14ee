// Cases of `rsamsh bench` that vary the message size or the number of ranks. They print in mpibench.c's format.
//   pingpong-N, bandwidth-N, self-N    messages of N bytes
//   bcast-N, reduce-N                  collectives of N bytes, whose root keeps changing
//   ring-M, all-M                      a rank's shared memory, private memory, descriptors or idle poll (M is shm,
//                                      private, files or poll), after it has talked to its neighbours or to all
//   first-alltoall                     the time from the program's start to the end of its first all-to-all
//   after-silence                      a round trip to a rank that has waited for 30 ms
#include "further.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <unistd.h>

static void to_self(Job *j) {
    int n = (int)j->size;
    MPI_Request request;
    MPI_Isend(j->out, n, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &request);
    MPI_Recv(j->in, n, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static double self_send(size_t size) {
    Job job = {.size = size, .out = buffer(size, 1), .in = buffer(size, 0)};
    double seconds = measure(to_self, &job);
    require(filled_with(job.in, size, 1), "message differs from what was sent");
    free(job.out);
    free(job.in);
    return seconds;
}

// Returns the nanoseconds of processor time for one pass of Open MPI's progress loop, straight after traffic.
static double empty_poll(void) {
    enum { POLLS = 4000 };
    void (*progress)(void) = dlsym(RTLD_DEFAULT, "opal_progress");
    bool (*set_yielding)(bool) = dlsym(RTLD_DEFAULT, "opal_progress_set_yield_when_idle");
    require(progress && set_yielding, "this case needs Open MPI");
    bool was_yielding = set_yielding(false);
    struct timespec from, to;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    for (int i = 0; i < POLLS; i++) progress();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    set_yielding(was_yielding);
    return (1e9 * (double)(to.tv_sec - from.tv_sec) + (double)(to.tv_nsec - from.tv_nsec)) / POLLS;
}

static double open_files(void) {
    int count = -3; // ".", ".." and the listing's own descriptor
    DIR *listing = opendir("/proc/self/fd");
    require(listing != NULL, "cannot list the descriptors");
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

// Talks to the next `hops` ranks, and prints each figure's mean over the ranks. The sleeps keep every rank's
// measurement clear of the final reduction, which would make further connections.
static void scale(const char *pattern, int hops) {
    talk(hops);
    const char *names[] = {"poll", "shm", "private", "files"}, *units[] = {"ns", "KiB", "KiB", "files"};
    double mine[4] = {empty_poll()}, sum[4];
    usleep(500000);
    mine[1] = kib_in("/proc/self/smaps_rollup", "Pss_Shmem: %lf");
    mine[2] = kib_in("/proc/self/smaps_rollup", "Pss_Anon: %lf");
    mine[3] = open_files();
    usleep(500000);
    MPI_Reduce(mine, sum, 4, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    for (int at = 0; at < 4 && rank == 0; at++)
        printf("%s-%s %.5g %s 0 0\n", pattern, names[at], sum[at] / ranks, units[at]);
}

// Prints the time from the first rank's start until the last rank has finished an all-to-all. The ranks share a
// host, so their clocks can be compared.
static void first_alltoall(double started) {
    int *out = calloc((size_t)ranks, sizeof *out), *in = calloc((size_t)ranks, sizeof *in);
    for (int peer = 0; peer < ranks; peer++) out[peer] = rank * ranks + peer;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    double mine[2] = {-started, now()}, most[2];
    for (int peer = 0; peer < ranks; peer++) require(in[peer] == peer * ranks + rank, "wrong data arrived");
    MPI_Reduce(mine, most, 2, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("first-alltoall %.5g ms 0 0\n", 1e3 * (most[0] + most[1]));
    free(out);
    free(in);
}

static void sized(const char *name) {
    const char *dash = strchr(name, '-');
    size_t size = dash ? strtoul(dash + 1, NULL, 10) : 0;
    require(size > 0, "no such case");
    int depth = size > MB ? 4 : size > 16 * KB ? 16 : WINDOW;
    Unit unit = starts_with(name, "pingpong") ? ONE_WAY_US : starts_with(name, "bandwidth") ? GB_PER_S : US;
    double before = distance();
    double raw = unit == ONE_WAY_US            ? two_sided(pingpong, size, 1)
                 : unit == GB_PER_S            ? two_sided(stream, size, depth)
                 : starts_with(name, "bcast")  ? collective(bcast, size, 1)
                 : starts_with(name, "reduce") ? collective(reduce, size, 1)
                                               : self_send(size);
    double after = distance();
    if (rank != 0) return;
    report(name, unit, raw, size, depth);
    printf(" %.3f %.3f\n", before, after);
}

static void after_silence(void) {
    enum { TRIPS = 31 };
    Job job = {.size = 8, .out = buffer(8, 1), .in = buffer(8, 0)};
    double trip[TRIPS];
    for (int i = 0; i < TRIPS; i++) {
        if (rank == 0) compute(0.03);
        trip[i] = now();
        if (rank < 2) pingpong(&job);
        trip[i] = now() - trip[i];
    }
    require(rank >= 2 || filled_with(job.in, job.size, 1), "message differs from what was sent");
    qsort(trip, TRIPS, sizeof *trip, by_value);
    if (rank == 0) printf("after-silence %.5g us 0 0\n", 1e6 * trip[TRIPS / 2]);
}

int main(int argc, char **argv) {
    double started = now();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 1 && strncmp(argv[1], "ring-", 5) == 0) scale("ring", 1);
    else if (argc > 1 && strncmp(argv[1], "all-", 4) == 0) scale("all", ranks - 1);
    else if (argc > 1 && strcmp(argv[1], "first-alltoall") == 0) first_alltoall(started);
    else if (argc > 1 && strcmp(argv[1], "after-silence") == 0) after_silence();
    else for (int a = 1; a < argc; a++) sized(argv[a]);
    return MPI_Finalize();
}
