/* usage: mixed_order [threads]
 *
 * Receives, probes and cancels keep MPI's order where rank 0 hears rank 1 through rsamsh's PML, and the last rank through
 * the inner PML. `threads` adds several threads that share one communicator and its wildcards. */
// ranks: 3
#include "check.h"

#include <pthread.h>

enum { GO = 1000, STOP, MANY = 3000, THREADS = 3, EACH = 300 };

static int last;

/* Has `sender` send its own count of messages so far, once with each of the `count` tags. */
static void ask(int sender, int count, const int *tags)
{
    MPI_Send(tags, count, MPI_INT, sender, GO, WORLD);
}
#define ASK(sender, ...) ask(sender, COUNT(((int[]){__VA_ARGS__})), (int[]){__VA_ARGS__})

static void serve(void)
{
    static int tags[MANY];
    for (int sent = 0, count;;) {
        MPI_Status status;
        MPI_Recv(tags, MANY, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status);
        if (status.MPI_TAG == STOP)
            return;
        MPI_Get_count(&status, MPI_INT, &count);
        for (int at = 0; at < count; at++, sent++)
            MPI_Send(&sent, 1, MPI_INT, 0, tags[at], WORLD);
    }
}

typedef struct {
    MPI_Request request;
    int value;
} Receive;

static void post(Receive *receive, int source, int tag)
{
    MPI_Irecv(&receive->value, 1, MPI_INT, source, tag, WORLD, &receive->request);
}

static void expect(Receive *receive, int source, int tag, int value)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Wait(&receive->request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(!is_cancelled && status.MPI_SOURCE == source && status.MPI_TAG == tag && receive->value == value,
          "message %d with tag %d from %d came in place of %d with tag %d from %d", receive->value, status.MPI_TAG,
          status.MPI_SOURCE, value, tag, source);
}

static void cancel(Receive *receive)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(&receive->request);
    MPI_Wait(&receive->request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled, "a receive with no message was not cancelled");
}

static void poll_a_while(Receive *receive)
{
    for (int poll = 0, is_done; poll < 200; poll++) {
        MPI_Test(&receive->request, &is_done, MPI_STATUS_IGNORE);
        CHECK(!is_done, "a receive with no message has ended");
    }
}

static void check_orders(void)
{
    static Receive r[MANY];
    static int tags[MANY];
    int near = 0, far = 0, is_found;
    MPI_Status status;
    MPI_Message message;

    /* A receive that names its source does not overtake a wildcard, and one with any tag gets the oldest message. */
    post(&r[0], MPI_ANY_SOURCE, 1), post(&r[1], last, MPI_ANY_TAG), post(&r[2], MPI_ANY_SOURCE, 2), post(&r[3], last, 1);
    ASK(last, 3, 2, 1, 1);
    expect(&r[3], last, 1, far + 3), expect(&r[2], last, 2, far + 1), expect(&r[1], last, 3, far), expect(&r[0], last, 1, far + 2);
    far += 4;

    /* Once a neighbour has served the wildcard, the receives behind it go on, or can be cancelled. */
    post(&r[0], MPI_ANY_SOURCE, MPI_ANY_TAG), post(&r[1], last, 1), post(&r[2], last, 2), post(&r[3], last, 3);
    cancel(&r[3]);
    ASK(1, 5);
    expect(&r[0], 1, 5, near++);
    poll_a_while(&r[2]), cancel(&r[2]);
    ASK(last, 1);
    expect(&r[1], last, 1, far++);

    /* Neither kind of probe finds the message of an older receive. */
    post(&r[0], MPI_ANY_SOURCE, 1), post(&r[1], MPI_ANY_SOURCE, 1), post(&r[2], MPI_ANY_SOURCE, 9);
    ASK(last, 1, 1, 2, 3);
    MPI_Probe(last, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_TAG == 2, "a probe found tag %d", status.MPI_TAG);
    for (int tag = 2; tag <= 3; tag++) {
        do
            MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &is_found, &message, &status);
        while (!is_found);
        MPI_Imrecv(&r[3].value, 1, MPI_INT, &message, &r[3].request);
        expect(&r[3], last, tag, far + tag);
    }
    expect(&r[0], last, 1, far), expect(&r[1], last, 1, far + 1), cancel(&r[2]);
    far += 4;

    /* Persistent receives take their turn at each start. */
    MPI_Recv_init(&r[0].value, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &r[0].request);
    MPI_Recv_init(&r[1].value, 1, MPI_INT, last, 1, WORLD, &r[1].request);
    for (int round = 0; round < 4; round++, far += 2) {
        Receive *first = &r[round % 2], *second = &r[1 - round % 2];
        MPI_Start(&first->request), poll_a_while(first), cancel(first);
        MPI_Start(&first->request), MPI_Start(&second->request);
        ASK(last, 1, 1);
        expect(second, last, 1, far + 1), expect(first, last, 1, far);
    }
    MPI_Request_free(&r[0].request), MPI_Request_free(&r[1].request);

    /* Many wildcards with different tags, served in reverse, behind a message that none of them wants. */
    for (int at = 0; at < MANY; at++)
        post(&r[at], MPI_ANY_SOURCE, 2 * GO + at), tags[at] = 2 * GO + MANY - 1 - at;
    ASK(last, 7), ask(last, MANY, tags);
    for (int at = 0; at < MANY; at++)
        expect(&r[at], last, 2 * GO + at, far + MANY - at);
    post(&r[0], last, 7), expect(&r[0], last, 7, far);
}

/* Takes its share of all messages by wildcards, in three ways. Each sender's must come in their order. */
static void *share(void *argument)
{
    int *sums = argument, *next = zeroed(ranks * sizeof *next);
    for (int count = 0, value; count < EACH * (ranks - 1); count++) {
        MPI_Status status;
        MPI_Message message;
        MPI_Request request;
        if (count % 3 == 0) {
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        } else if (count % 3 == 1) {
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
            MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        } else {
            for (int is_cancelled = 1; is_cancelled; MPI_Test_cancelled(&status, &is_cancelled)) {
                MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
                MPI_Request_get_status(request, &(int){0}, MPI_STATUS_IGNORE);
                MPI_Cancel(&request);
                MPI_Wait(&request, &status);
            }
        }
        CHECK(value >= next[status.MPI_SOURCE] && status.MPI_TAG == value % 5, "message %d is out of turn", value);
        next[status.MPI_SOURCE] = value + 1;
        __atomic_add_fetch(&sums[status.MPI_SOURCE], value, __ATOMIC_RELAXED);
    }
    return NULL;
}

static void check_threads(void)
{
    pthread_t threads[THREADS];
    int *sums = zeroed(ranks * sizeof *sums), all = THREADS * EACH;
    MPI_Barrier(WORLD);
    /* The mtl/ofi of Open MPI 4.1 never ends a synchronous send that a matched probe takes. */
    for (int value = 0; rank > 0 && value < all; value++)
        (value % 4 || rank == last ? MPI_Send : MPI_Ssend)(&value, 1, MPI_INT, 0, value % 5, WORLD);
    for (int at = 0; rank == 0 && at < THREADS; at++)
        CHECK(pthread_create(&threads[at], NULL, share, sums) == 0, "no thread");
    for (int at = 0; rank == 0 && at < THREADS; at++)
        pthread_join(threads[at], NULL);
    for (int sender = 1; rank == 0 && sender < ranks; sender++)
        CHECK(sums[sender] == all * (all - 1) / 2, "rank %d's messages did not each come once", sender);
}

int main(int count, char **arguments)
{
    int provided;
    MPI_Init_thread(&count, &arguments, count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    last = ranks - 1;
    if (rank == 0)
        check_orders();
    else
        serve();
    for (int other = 1; rank == 0 && other < ranks; other++)
        MPI_Send(NULL, 0, MPI_INT, other, STOP, WORLD);
    if (count > 1)
        check_threads();
    return finish("mixed_order");
}
