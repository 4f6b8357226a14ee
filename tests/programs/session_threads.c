/* Threads may send at once under a session that asks for MPI_THREAD_MULTIPLE, also when an earlier
 * session without threads has already started the transport. */
// ranks: 2
// needs: 5.0
#include "check.h"

#include <pthread.h>
#include <sched.h>

enum { THREADS = 4, ROUNDS = 300, BURST = 64, BYTES = 2000 };

static MPI_Comm comm;

static void *converse(void *argument)
{
    int tag = (int)(intptr_t)argument, peer = 1 - rank;
    uint8_t *out = zeroed(BYTES), *in = zeroed(BURST * BYTES);
    for (int round = 0, done; round < ROUNDS; round++) {
        MPI_Request requests[2 * BURST];
        fill(out, BYTES, round + tag + rank);
        for (int at = 0; at < BURST; at++) {
            MPI_Irecv(in + at * BYTES, BYTES, MPI_BYTE, peer, tag, comm, &requests[2 * at]);
            MPI_Isend(out, BYTES, MPI_BYTE, peer, tag, comm, &requests[2 * at + 1]);
        }
        while (MPI_Testall(2 * BURST, requests, &done, MPI_STATUSES_IGNORE), !done)
            sched_yield();
        for (int at = 0; at < BURST; at++)
            verify(in + at * BYTES, BYTES, round + tag + peer, "message");
    }
    return NULL;
}

int main(void)
{
    MPI_Session plain, threaded;
    MPI_Info info;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &plain);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &threaded);
    MPI_Group_from_session_pset(threaded, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "threads", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Barrier(comm);

    pthread_t threads[THREADS];
    for (intptr_t at = 0; at < THREADS; at++)
        CHECK(pthread_create(&threads[at], NULL, converse, (void *)at) == 0, "no thread");
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);

    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
    MPI_Session_finalize(&threaded);
    MPI_Session_finalize(&plain);
    return rank == 0 && puts("ok session_threads") < 0;
}
