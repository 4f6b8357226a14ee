/* Threads fill and ready the partitions of one request at once, while others watch those of another arrive. */
// ranks: 2
// cores: shared
#include "check.h"

#include <pthread.h>
#include <sched.h>

enum { THREADS = 4, EPOCHS = 20, SENT_PARTS = 240, RECEIVED_PARTS = 160 };

static MPI_Request requests[2];
static int *out, *in, values, epoch;

static void *work(void *argument)
{
    int first = (int)(intptr_t)argument;
    for (int part = first; part < SENT_PARTS; part += THREADS) {
        for (int each = values / SENT_PARTS, at = part * each; at < (part + 1) * each; at++)
            out[at] = (at * EPOCHS + epoch) * 2 + rank;
        MPI_Pready(part, requests[0]);
    }
    for (int part = first, flag; part < RECEIVED_PARTS; part += THREADS) {
        while (MPI_Parrived(requests[1], part, &flag), !flag)
            sched_yield();
        for (int each = values / RECEIVED_PARTS, at = part * each; at < (part + 1) * each; at++)
            CHECK(in[at] == (at * EPOCHS + epoch) * 2 + 1 - rank, "epoch %d has %d at %d", epoch, in[at], at);
    }
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    for (values = 480; values < 10000000; values *= 100) {
        out = zeroed(values * sizeof(int)), in = zeroed(values * sizeof(int));
        MPI_Psend_init(out, SENT_PARTS, values / SENT_PARTS, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(in, RECEIVED_PARTS, values / RECEIVED_PARTS, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[1]);
        for (epoch = 0; epoch < EPOCHS; epoch++) {
            pthread_t threads[THREADS];
            MPI_Startall(2, requests);
            for (intptr_t at = 0; at < THREADS; at++)
                CHECK(pthread_create(&threads[at], NULL, work, (void *)at) == 0, "no thread");
            /* In every other epoch, this thread already waits for the send while its partitions are readied. */
            if (epoch % 2)
                MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
            for (int at = 0; at < THREADS; at++)
                pthread_join(threads[at], NULL);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
        free(out), free(in);
    }
    return finish("partition_threads");
}
