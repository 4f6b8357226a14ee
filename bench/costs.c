// Cases of `rsamsh bench` whose cost must stay near that of Open MPI's own components, and grow no faster than the job:
//   free-backlog-N      freeing N communicators beside N unexpected messages
//   free-unread-N       a root that broadcasts on N communicators and frees them, before any is read
//   cancel-reverse-N    cancelling N sends, the last first
//   communicators       the memory of 2,000 communicators with nine allreduces of 64 KiB each
//   address-space       a rank's mapped address space once all pairs have talked
//   in-place            the memory that an in-place all-to-all of 128 MiB takes beyond its buffer
//   alloc-cycle         allocating, touching and freeing 20 MB of MPI_Alloc_mem
//   threaded/maxloc-T   an accumulate with MPI_MAXLOC, when T threads of each rank do so
//   threaded/pairs-T    a round trip, when T threads of each rank share one core
#include "further.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static double status_mib(const char *format) {
    return kib_in("/proc/self/status", format) / 1024;
}

// Returns `count` new communicators, each of which has run `calls` allreduces of `doubles` values. Nine calls are
// enough for rsamsh's coll to set itself up, since it leaves the first eight short ones to Open MPI.
static MPI_Comm *communicators(int count, int calls, int doubles) {
    MPI_Comm *all = calloc((size_t)count, sizeof *all);
    double *values = calloc((size_t)doubles, sizeof *values);
    for (int at = 0; at < count; at++) {
        MPI_Comm_dup(WORLD, &all[at]);
        for (int call = 0; call < calls; call++) {
            values[doubles - 1] = 1;
            MPI_Allreduce(MPI_IN_PLACE, values, doubles, MPI_DOUBLE, MPI_SUM, all[at]);
            require(values[doubles - 1] == ranks, "allreduce gave a wrong sum");
        }
    }
    free(values);
    return all;
}

static double free_backlog(int count) {
    MPI_Comm *all = communicators(count, 0, 1);
    for (int at = 0; at < count && rank == 1; at++) MPI_Send(&at, 1, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    double began = now();
    for (int at = 0; at < count; at++) MPI_Comm_free(&all[at]);
    double took = now() - began;
    for (int at = 0, got; at < count && rank == 0; at++) {
        MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        require(got == at, "a message is out of turn");
    }
    return 1e3 * took;
}

static double free_unread(int count) {
    MPI_Comm *all = communicators(count, 9, 1);
    if (rank != 0) MPI_Barrier(WORLD);
    double began = now();
    for (int at = 0; at < count; at++) {
        int value = rank == 0 ? at : -1;
        MPI_Bcast(&value, 1, MPI_INT, 0, all[at]);
        require(value == at, "bcast gave a wrong value");
        MPI_Comm_free(&all[at]);
    }
    double took = now() - began;
    if (rank == 0) MPI_Barrier(WORLD);
    return 1e3 * took;
}

// Open MPI's own PML cancels no send, so the receiver takes whatever messages are left, up to one with tag 1.
static double cancel_reverse(int count) {
    MPI_Request *sends = calloc((size_t)count, sizeof *sends);
    MPI_Status status;
    double took = 0;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        for (int at = 0; at < count; at++) MPI_Isend(NULL, 0, MPI_INT, 1, 0, WORLD, &sends[at]);
        double began = now();
        for (int at = count - 1; at >= 0; at--) MPI_Cancel(&sends[at]);
        took = now() - began;
        MPI_Send(NULL, 0, MPI_INT, 1, 1, WORLD);
        MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    } else {
        usleep(200000);
        do MPI_Recv(NULL, 0, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status);
        while (status.MPI_TAG == 0);
    }
    MPI_Barrier(WORLD);
    return 1e3 * took;
}

static double communicator_memory(int unused) {
    (void)unused;
    double before = status_mib("VmRSS: %lf");
    communicators(2000, 9, 8 * KB);
    return status_mib("VmRSS: %lf") - before;
}

static double address_space(int unused) {
    (void)unused;
    enum { BYTES = 20000 };
    unsigned char *out = buffer((size_t)ranks * BYTES, 1), *in = buffer((size_t)ranks * BYTES, 0);
    for (int hop = 1; hop < ranks; hop++)
        MPI_Sendrecv(out, BYTES, MPI_BYTE, (rank + hop) % ranks, 0, in, BYTES, MPI_BYTE, (rank + ranks - hop) % ranks, 0,
                     WORLD, MPI_STATUS_IGNORE);
    MPI_Alltoall(out, BYTES, MPI_BYTE, in, BYTES, MPI_BYTE, WORLD);
    require(filled_with(in, (size_t)ranks * BYTES, 1), "message differs from what was sent");
    return status_mib("VmSize: %lf");
}

static double in_place(int unused) {
    (void)unused;
    size_t block = 128 * MB / (size_t)ranks;
    unsigned char *data = buffer(block * (size_t)ranks, rank + 1);
    double before = status_mib("VmHWM: %lf");
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, data, (int)block, MPI_BYTE, WORLD);
    for (int from = 0; from < ranks; from++) require(filled_with(data + (size_t)from * block, block, from + 1), "wrong data arrived");
    return status_mib("VmHWM: %lf") - before;
}

static double alloc_cycle(int unused) {
    (void)unused;
    enum { CYCLES = 50, BYTES = 20000000 };
    double began = now();
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        volatile char *block;
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, (void *)&block);
        for (int at = 0; at < BYTES; at += 4096) block[at] = 1;
        MPI_Free_mem((void *)block);
    }
    return 1e3 * (now() - began) / CYCLES;
}

enum { TRIPS_EACH = 300, ACCUMULATES_EACH = 20000 };
static MPI_Win shared_pair;

static void *accumulate_maxloc(void *number) {
    for (int call = 0; call < ACCUMULATES_EACH; call++) {
        int own[2] = {call + rank, (int)(intptr_t)number};
        MPI_Accumulate(own, 1, MPI_2INT, 0, 0, 1, MPI_2INT, MPI_MAXLOC, shared_pair);
        MPI_Win_flush(0, shared_pair);
    }
    return NULL;
}

static void *trade(void *number) {
    int tag = (int)(intptr_t)number;
    for (int call = 0; call < TRIPS_EACH; call++) {
        int value = call;
        if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, tag, WORLD);
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, tag, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(&value, 1, MPI_INT, 0, tag, WORLD);
        require(value == call, "message differs from what was sent");
    }
    return NULL;
}

// Runs `work` in `count` threads, and returns the microseconds per call. The time runs from the earliest rank's start,
// since a rank that is waiting for a core may start much later.
static double in_threads(int count, int calls, void *(*work)(void *)) {
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    MPI_Barrier(WORLD);
    double began = now();
    for (intptr_t at = 0; at < count; at++) require(!pthread_create(&threads[at], NULL, work, (void *)at), "no thread");
    for (int at = 0; at < count; at++) pthread_join(threads[at], NULL);
    MPI_Allreduce(MPI_IN_PLACE, &began, 1, MPI_DOUBLE, MPI_MIN, WORLD);
    return 1e6 * (now() - began) / count / calls;
}

static double maxloc(int threads) {
    int *best;
    MPI_Win_allocate(2 * sizeof *best, 1, MPI_INFO_NULL, WORLD, &best, &shared_pair);
    best[0] = best[1] = -1;
    MPI_Win_lock_all(0, shared_pair);
    double took = in_threads(threads, ACCUMULATES_EACH, accumulate_maxloc);
    MPI_Win_unlock_all(shared_pair);
    require(rank != 0 || (best[0] == ACCUMULATES_EACH + ranks - 2 && best[1] == 0), "the greatest pair is wrong");
    MPI_Win_free(&shared_pair);
    return took;
}

static double pairs(int threads) {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0, seen = 0, own = rank % CPU_COUNT(&cores); core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && seen++ != own) CPU_CLR(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    return in_threads(threads, TRIPS_EACH, trade);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name, *unit;
        double (*measure)(int);
    } cases[] = {
        {"free-backlog-", "ms", free_backlog},     {"free-unread-", "ms", free_unread},
        {"cancel-reverse-", "ms", cancel_reverse}, {"communicators", "MiB", communicator_memory},
        {"address-space", "MiB", address_space},   {"in-place", "MiB", in_place},
        {"alloc-cycle", "ms", alloc_cycle},        {"threaded/maxloc-", "us", maxloc},
        {"threaded/pairs-", "us", pairs},
    };
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 && starts_with(argv[1], "threaded/") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Barrier(WORLD);
    for (size_t at = 0; argc > 1 && at < sizeof cases / sizeof *cases; at++) {
        if (!starts_with(argv[1], cases[at].name)) continue;
        double value = cases[at].measure(atoi(argv[1] + strlen(cases[at].name)));
        if (rank == 0) printf("%s %.5g %s 0 0\n", argv[1], value, cases[at].unit);
    }
    return MPI_Finalize();
}
