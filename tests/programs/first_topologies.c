/* Several threads make the program's first topologies at the same moment, each from a communicator of its own. */
// flags: -pthread
#include "check.h"

#include <pthread.h>

enum { THREADS = 4 };
static pthread_barrier_t together;

static void *make_ring(void *parent)
{
    MPI_Comm ring;
    int before, after;
    pthread_barrier_wait(&together);
    MPI_Cart_create(*(MPI_Comm *)parent, 1, &ranks, (int[]){1}, 0, &ring);
    MPI_Cart_shift(ring, 0, 1, &before, &after);
    CHECK(after == (rank + 1) % ranks, "the next rank of the ring is %d", after);
    MPI_Comm_free(&ring);
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm parents[THREADS];
    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int at = 0; at < THREADS; at++)
        MPI_Comm_dup(WORLD, &parents[at]);
    for (int at = 0; at < THREADS; at++)
        CHECK(pthread_create(&threads[at], NULL, make_ring, &parents[at]) == 0, "no thread");
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);
    return finish("first_topologies");
}
