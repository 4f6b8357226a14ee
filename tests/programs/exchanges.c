/* usage: exchanges [messages] [collectives]
 * Two ranks exchange data of many lengths again and again, in each of the ways that are named. With both, each way has
 * a thread of its own, so that the two compete for the pair's migratory buffers. */
// ranks: 2
#include "check.h"

#include <pthread.h>

enum { ROUNDS = 600, LONGEST = 300000 };

static void *exchange(void *way)
{
    int by_messages = strcmp(way, "messages") == 0, peer = 1 - rank;
    uint8_t *out = zeroed(LONGEST), *in = zeroed(2 * LONGEST);
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = 2000 + (round * 7919 % (LONGEST - 2000) >> round % 6), seed = 4 * round + 2 * by_messages;
        uint8_t *theirs = in + peer * bytes;
        fill(out, bytes, seed + rank);
        if (by_messages)
            MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, theirs, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
        verify(theirs, bytes, seed + peer, way);
    }
    free(out);
    free(in);
    return NULL;
}

int main(int count, char **ways)
{
    int provided, has_both = count > 2;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, has_both ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    CHECK(!has_both || pthread_create(&thread, NULL, exchange, ways[2]) == 0, "no thread");
    exchange(ways[1]);
    CHECK(!has_both || pthread_join(thread, NULL) == 0, "the thread was lost");
    return finish("exchanges");
}
