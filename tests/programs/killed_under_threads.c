/* Rank 1 is killed while several threads of rank 0 exchange short and long messages with it. Its parent hides that
 * from the launcher, so only rsamsh can end the job. */
// ranks: 2
// cores: shared
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { THREADS = 3, LAST_ROUND = 50 };

static void *exchange(void *number)
{
    int tag = (intptr_t)number, bytes = 8 << 8 * tag, peer = 1 - rank;
    uint8_t *out = zeroed(bytes), *in = zeroed(bytes);
    for (int round = 0; rank == 0 || round < LAST_ROUND; round++) {
        fill(out, bytes, round);
        MPI_Sendrecv(out, bytes, MPI_BYTE, peer, tag, in, bytes, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
        verify(in, bytes, round, "a message from the dying rank");
    }
    raise(SIGKILL);
    return NULL;
}

int main(void)
{
    if (strcmp(getenv("OMPI_COMM_WORLD_RANK"), "1") == 0 && fork() != 0)
        return wait(NULL), pause();
    int provided;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    CHECK(provided == MPI_THREAD_MULTIPLE, "threads are not supported");
    for (intptr_t number = 0; number < THREADS; number++)
        CHECK(pthread_create(&thread, NULL, exchange, (void *)number) == 0, "no thread");
    return pthread_join(thread, NULL);
}
