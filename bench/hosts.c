// Cases of `rsamsh bench` for traffic between two hosts, which rsamsh must not slow down. Ranks 0 and 2 measure it.
// Each has a neighbour on its host, so that rsamsh is in use, and that neighbour sleeps so as to need no core.
//   remote/latency-N     one way of a round trip with N bytes
//   remote/stream-N      windows of non-blocking messages with N bytes
//   remote/rate-N        the same, in messages a second
//   remote/wildcard-N    latency, received from any source
//   remote/persistent-N  latency, with persistent requests
//   remote/beside-N      latency, while a receive from any source waits for another tag
//   remote/waiting-N     a synchronous send to a rank that has posted its receive, and waits for its neighbour
#include "further.h"

#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { DATA, DONE, OTHER, BATCHES = 21, IN_WINDOW = 32, LONGEST = 1 << 20, NAP_MICROSECONDS = 2000 };

static char *space;
static int other_end;

static int trips_for(int bytes) {
    return bytes > 4096 ? 8 : 128;
}

static double round_trips(int bytes, int source) {
    double began = now();
    for (int trip = 0; trip < trips_for(bytes); trip++) {
        if (rank == 0) MPI_Send(space, bytes, MPI_BYTE, other_end, DATA, WORLD);
        MPI_Recv(space, bytes, MPI_BYTE, source, DATA, WORLD, MPI_STATUS_IGNORE);
        if (rank != 0) MPI_Send(space, bytes, MPI_BYTE, other_end, DATA, WORLD);
    }
    return 1e6 * (now() - began) / trips_for(bytes) / 2;
}

static double remote_latency(int bytes) {
    return round_trips(bytes, other_end);
}

static double remote_wildcard(int bytes) {
    return round_trips(bytes, MPI_ANY_SOURCE);
}

static double remote_beside(int bytes) {
    MPI_Request waiting;
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, OTHER, WORLD, &waiting);
    double took = round_trips(bytes, other_end);
    MPI_Send(NULL, 0, MPI_BYTE, other_end, OTHER, WORLD);
    MPI_Wait(&waiting, MPI_STATUS_IGNORE);
    return took;
}

static double remote_persistent(int bytes) {
    MPI_Request requests[2];
    MPI_Send_init(space, bytes, MPI_BYTE, other_end, DATA, WORLD, &requests[rank != 0]);
    MPI_Recv_init(space, bytes, MPI_BYTE, other_end, DATA, WORLD, &requests[rank == 0]);
    double began = now();
    for (int half = 0; half < 2 * trips_for(bytes); half++) {
        MPI_Start(&requests[half % 2]);
        MPI_Wait(&requests[half % 2], MPI_STATUS_IGNORE);
    }
    double took = now() - began;
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    return 1e6 * took / trips_for(bytes) / 2;
}

static void start_window(int bytes, MPI_Request *requests) {
    for (int at = 0; at < IN_WINDOW; at++) {
        if (rank == 0) MPI_Irecv(space + (size_t)at * bytes, bytes, MPI_BYTE, other_end, DATA, WORLD, &requests[at]);
        if (rank != 0) MPI_Isend(space + (size_t)at * bytes, bytes, MPI_BYTE, other_end, DATA, WORLD, &requests[at]);
    }
}

// Returns millions of messages a second.
static double remote_rate(int bytes) {
    MPI_Request requests[IN_WINDOW];
    int windows = bytes > 4096 ? 1 : 16;
    double began = now();
    for (int window = 0; window < windows; window++) {
        if (rank != 0) MPI_Recv(NULL, 0, MPI_BYTE, other_end, OTHER, WORLD, MPI_STATUS_IGNORE);
        start_window(bytes, requests);
        if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, other_end, OTHER, WORLD);
        MPI_Waitall(IN_WINDOW, requests, MPI_STATUSES_IGNORE);
    }
    return 1e-6 * windows * IN_WINDOW / (now() - began);
}

static double remote_stream(int bytes) {
    return 1e-3 * bytes * remote_rate(bytes);
}

// Rank 2 times its sends, and then has rank 1 end rank 0's wait.
static double remote_waiting(int bytes) {
    MPI_Request requests[IN_WINDOW];
    double took;
    if (rank == 0) {
        start_window(bytes, requests);
        MPI_Send(NULL, 0, MPI_BYTE, other_end, OTHER, WORLD);
        MPI_Recv(&took, 1, MPI_DOUBLE, 1, OTHER, WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(IN_WINDOW, requests, MPI_STATUSES_IGNORE);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, other_end, OTHER, WORLD, MPI_STATUS_IGNORE);
        double began = now();
        for (int at = 0; at < IN_WINDOW; at++) MPI_Ssend(space, bytes, MPI_BYTE, other_end, DATA, WORLD);
        took = 1e6 * (now() - began) / IN_WINDOW;
        MPI_Send(&took, 1, MPI_DOUBLE, 1, OTHER, WORLD);
    }
    return took;
}

// What ranks 1 and 3 do: they pass each message on to rank 0, until their neighbour is done.
static void nap_and_pass_on(void) {
    for (MPI_Status status = {.MPI_TAG = DATA}; status.MPI_TAG != DONE;) {
        MPI_Request request;
        double value;
        MPI_Irecv(&value, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        for (int is_there; MPI_Test(&request, &is_there, &status), !is_there;) usleep(NAP_MICROSECONDS);
        if (status.MPI_TAG == OTHER) MPI_Send(&value, 1, MPI_DOUBLE, 0, OTHER, WORLD);
    }
}

static void run_remote(const char *name) {
    static const struct {
        const char *name, *unit;
        double (*measure)(int);
    } cases[] = {
        {"remote/latency-", "us", remote_latency},   {"remote/stream-", "GB/s", remote_stream},
        {"remote/rate-", "M/s", remote_rate},        {"remote/wildcard-", "us", remote_wildcard},
        {"remote/beside-", "us", remote_beside},     {"remote/persistent-", "us", remote_persistent},
        {"remote/waiting-", "us", remote_waiting},
    };
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        if (!starts_with(name, cases[at].name)) continue;
        char *suffix;
        int bytes = (int)strtol(name + strlen(cases[at].name), &suffix, 10);
        bytes <<= *suffix == 'm' ? 20 : *suffix == 'k' ? 10 : 0;
        double values[BATCHES];
        for (int batch = 0; batch < BATCHES; batch++) values[batch] = cases[at].measure(bytes);
        qsort(values, BATCHES, sizeof *values, by_value);
        if (rank == 0) printf("%s %.5g %s 0 0\n", name, values[BATCHES / 2], cases[at].unit);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    require(ranks == 4, "these cases need two ranks on each of two hosts");
    MPI_Barrier(WORLD);
    other_end = rank ^ 2;
    if (rank % 2) {
        nap_and_pass_on();
    } else {
        space = memset(malloc((size_t)IN_WINDOW * LONGEST), 1, (size_t)IN_WINDOW * LONGEST);
        for (int at = 1; at < argc; at++) run_remote(argv[at]);
        MPI_Send(NULL, 0, MPI_DOUBLE, rank + 1, DONE, WORLD);
    }
    return MPI_Finalize();
}
