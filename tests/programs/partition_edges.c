/* Partitioned transfers at the edges: requests that are never started, ends that are far apart in time, no data, no
 * peer, and very many partitions or requests. Rank 0 sends to rank 1. */
// ranks: 2
// cores: shared
#include "check.h"
#include "forms.h"

enum { MANY_PARTS = 100000, MANY_REQUESTS = 3000, EPOCHS = 50, LONG_PART = 100000, TAG = 7 };

static int data[MANY_PARTS];

static MPI_Request make(void *buffer, int parts, int count, MPI_Datatype type, int tag, MPI_Comm comm)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(buffer, parts, count, type, 1, tag, comm, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(buffer, parts, count, type, 0, tag, comm, MPI_INFO_NULL, &request);
    return request;
}

static void begin(MPI_Request *request, int parts)
{
    MPI_Start(request);
    if (rank == 0 && parts > 0)
        MPI_Pready_range(0, parts - 1, *request);
}

static int has_arrived(MPI_Request request, int partition)
{
    int flag;
    MPI_Parrived(request, partition, &flag);
    return flag;
}

/* Passes one int through a new request. */
static void pass_one(int value, MPI_Comm comm)
{
    int word = rank ? -1 : value;
    MPI_Request request = make(&word, 1, 1, MPI_INT, TAG, comm);
    begin(&request, 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(word == value, "%d came in place of %d", word, value);
    MPI_Request_free(&request);
}

static void never_started(void)
{
    MPI_Request request = make(data, 4, 1, MPI_INT, TAG, WORLD);
    MPI_Status status;
    MPI_Wait(&request, &status);
    EXPECT(status.MPI_TAG == MPI_ANY_TAG && (rank == 0 || has_arrived(request, 3)), "it does not count as inactive");
    /* It keeps its place in the order, even if only one end has freed it. */
    if (rank == 0)
        MPI_Request_free(&request);
    pass_one(1, WORLD);
    /* One that has no counterpart ends with its communicator, whose id and address the next one gets. */
    for (int lonely = 0; lonely < 4; lonely++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        pass_one(lonely, comm);
        if (rank == lonely % 2) {
            request = make(data, 4, 1, MPI_INT, TAG, comm);
            MPI_Request_free(&request);
        }
        MPI_Comm_free(&comm);
    }
}

static void apart_from_messages(void)
{
    int word = rank ? -1 : 1, plain = rank ? -1 : 2, flag;
    MPI_Request wildcard = MPI_REQUEST_NULL, request;
    if (rank == 1)
        MPI_Irecv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    MPI_Barrier(WORLD);
    request = make(&word, 1, 1, MPI_INT, TAG, WORLD);
    if (rank == 0) {
        begin(&request, 1);
        MPI_Send(&plain, 1, MPI_INT, 1, TAG, WORLD);
    } else {
        MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
        EXPECT(plain == 2 && word == -1 && !flag, "a partition was taken for a message");
        begin(&request, 1);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(word == 1, "the partition is wrong");
    MPI_Request_free(&request);
}

/* The sender has ended all its epochs, and freed its request, before the receiver makes its own. */
static void far_ahead(void)
{
    if (rank == 1)
        MPI_Barrier(WORLD);
    MPI_Request request = make(data, rank ? 3 : 2, rank ? 2 : 3, MPI_INT, TAG, WORLD);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        fill((uint8_t *)data, 6 * sizeof(int), rank ? -1 : epoch);
        begin(&request, 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify((uint8_t *)data, 6 * sizeof(int), epoch, part_name);
    }
    MPI_Request_free(&request);
    if (rank == 0)
        MPI_Barrier(WORLD);
}

/* The sender readies a partition only once the receiver has seen the one after it. */
static void one_by_one(int bytes)
{
    enum { PARTS = 4 };
    uint8_t *buffer = zeroed(PARTS * bytes + 1);
    MPI_Request request = make(buffer, PARTS, bytes, MPI_BYTE, TAG, WORLD);
    for (int epoch = 0; epoch < 2; epoch++) {
        MPI_Start(&request);
        for (int at = PARTS - 1; at >= 0; at--) {
            EXPECT(rank == 0 || !has_arrived(request, at), "partition %d has come before it was ready", at);
            MPI_Barrier(WORLD);
            if (rank == 0) {
                fill(buffer + at * bytes, bytes, epoch * PARTS + at);
                MPI_Pready(at, request);
            }
            while (rank == 1 && !has_arrived(request, at))
                continue;
            verify(buffer + at * bytes, bytes, epoch * PARTS + at, part_name);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    free(buffer);
}

static void no_data(int sent_parts, int received_parts)
{
    int parts = rank ? received_parts : sent_parts, count;
    MPI_Request request = make(NULL, parts, parts ? 0 : 5, MPI_INT, TAG, WORLD);
    MPI_Status status;
    for (int epoch = 0; epoch < 3; epoch++) {
        begin(&request, parts);
        while (rank == 1 && parts > 0 && !has_arrived(request, parts - 1))
            continue;
        MPI_Waitall(1, &request, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        EXPECT(rank == 0 || (count == 0 && status.MPI_SOURCE == 0 && status.MPI_TAG == TAG), "the status is wrong");
    }
    MPI_Request_free(&request);
}

static void no_peer(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int count;
    MPI_Psend_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int epoch = 0; epoch < 2; epoch++) {
        MPI_Startall(2, requests);
        MPI_Pready_range(0, 1, requests[0]);
        EXPECT(has_arrived(requests[1], 1), "nothing has arrived");
        MPI_Waitall(2, requests, statuses);
        MPI_Get_count(&statuses[1], MPI_INT, &count);
        EXPECT(count == 0 && statuses[1].MPI_SOURCE == MPI_PROC_NULL && statuses[1].MPI_TAG == MPI_ANY_TAG, "the status is wrong");
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

/* Five ints go to three elements of three, each with gaps, so the data ends within an element. */
static void less_than_fits(void)
{
    MPI_Datatype spaced;
    MPI_Status status;
    int count, words[15], expected[15] = {1, 0, 2, 0, 3, 4, 0, 5};
    MPI_Type_vector(3, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int at = 0; at < COUNT(words); at++)
        words[at] = rank ? 0 : at + 1;
    MPI_Request request = make(words, rank ? 3 : 5, 1, rank ? spaced : MPI_INT, TAG, WORLD);
    begin(&request, 5);
    while (rank == 1 && !has_arrived(request, 2))
        continue;
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(rank == 0 || (count == 5 && memcmp(words, expected, sizeof words) == 0), "the data or its count is wrong");
    MPI_Request_free(&request);
    MPI_Type_free(&spaced);
}

static void freed_while_active(void)
{
    static uint8_t buffer[2 * LONG_PART];
    fill(buffer, sizeof buffer, rank);
    MPI_Request request = make(buffer, 2, LONG_PART, MPI_BYTE, TAG, WORLD);
    if (rank == 0) {
        begin(&request, 2);
        MPI_Request_free(&request);
    }
    pass_one(3, WORLD);
    if (rank == 1) {
        begin(&request, 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify(buffer, sizeof buffer, 0, part_name);
        MPI_Request_free(&request);
    }
    MPI_Barrier(WORLD);
}

/* The sender steps through its partitions by `stride`, which must share no factor with their number. */
static void many_parts(int stride, int received_parts)
{
    int parts = rank ? received_parts : MANY_PARTS;
    MPI_Request request = make(data, parts, MANY_PARTS / parts, MPI_INT, TAG, WORLD);
    fill((uint8_t *)data, sizeof data, rank ? -1 : stride);
    MPI_Start(&request);
    for (long at = 0; at < parts; at++) {
        if (rank == 0)
            MPI_Pready(at * stride % parts, request);
        while (rank == 1 && !has_arrived(request, at))
            continue;
    }
    verify((uint8_t *)data, sizeof data, stride, part_name);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

/* All have one tag, and the ends start them in opposite orders. */
static void many_requests(void)
{
    static MPI_Request requests[MANY_REQUESTS];
    static int indices[MANY_REQUESTS];
    for (int at = 0; at < MANY_REQUESTS; at++) {
        data[at] = rank ? -1 : at;
        requests[at] = make(&data[at], 1, 1, MPI_INT, TAG, WORLD);
    }
    for (int at = 0; at < MANY_REQUESTS; at++)
        begin(&requests[rank ? at : MANY_REQUESTS - 1 - at], 1);
    MPI_Waitany(MANY_REQUESTS, requests, indices, MPI_STATUS_IGNORE);
    for (int count = 0; count != MPI_UNDEFINED;)
        MPI_Waitsome(MANY_REQUESTS, requests, &count, indices, MPI_STATUSES_IGNORE);
    for (int at = 0; at < MANY_REQUESTS; at++) {
        EXPECT(data[at] == at, "request %d has got %d", at, data[at]);
        MPI_Request_free(&requests[at]);
    }
}

int main(void)
{
    start();
    if (part("never started"))
        never_started();
    if (part("apart from plain messages"))
        apart_from_messages();
    if (part("the sender is far ahead"))
        far_ahead();
    for (int at = 0, sizes[] = {0, 8, 5000, LONG_PART}; at < COUNT(sizes); at++)
        if (part("partitions of %d bytes, one by one", sizes[at]))
            one_by_one(sizes[at]);
    for (int sent = 0; sent <= 3; sent += 3)
        for (int received = 0; received <= 2; received += 2)
            if (part("no data, from %d partitions to %d", sent, received))
                no_data(sent, received);
    if (part("no peer"))
        no_peer();
    if (part("less than fits"))
        less_than_fits();
    if (part("freed while active"))
        freed_while_active();
    if (part("many partitions"))
        many_parts(1, MANY_PARTS), many_parts(MANY_PARTS - 1, 8), many_parts(7919, MANY_PARTS);
    if (part("many requests"))
        many_requests();
    /* One request is left to MPI_Finalize, with its communicator, and only one end has it. */
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0)
        make(data, 1, 1, MPI_INT, TAG, comm);
    return finish("partition_edges");
}
