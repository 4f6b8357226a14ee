/* Threads share a window of each kind. First each locks a target of its own to count up by get and put. Then all add to
 * the same cells, singly and by the vector, and flush on their own. */
// ranks: 3
#include "check.h"

#include "any_window.h"

#include <pthread.h>

enum { ROUNDS = 60, CELLS = 3000 };

static struct window w;

static void *count_up(void *number)
{
    int target = (intptr_t)number;
    for (long round = 0, value; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win);
        MPI_Get(&value, 1, MPI_LONG, target, w.start[target], 1, MPI_LONG, w.win);
        MPI_Win_flush(target, w.win);
        value++;
        MPI_Put(&value, 1, MPI_LONG, target, w.start[target], 1, MPI_LONG, w.win);
        MPI_Win_unlock(target, w.win);
    }
    return NULL;
}

static void *add(void *number)
{
    long ones[CELLS], last = 0, old;
    for (int at = 0; at < CELLS; at++)
        ones[at] = 1;
    for (int round = 0; round < ROUNDS; round++, last = old) {
        MPI_Request request;
        MPI_Raccumulate(ones, CELLS, MPI_LONG, 0, w.start[0], CELLS, MPI_LONG, MPI_SUM, w.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, w.start[0], MPI_SUM, w.win);
        (intptr_t)number % 2 ? MPI_Win_flush(0, w.win) : MPI_Win_flush_all(w.win);
        CHECK(old > last, "a flush returned before its result");
    }
    return NULL;
}

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[ranks];
    for (intptr_t at = 0; at < ranks; at++)
        CHECK(pthread_create(&threads[at], NULL, work, (void *)at) == 0, "no thread");
    for (int at = 0; at < ranks; at++)
        pthread_join(threads[at], NULL);
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    CHECK(provided == MPI_THREAD_MULTIPLE, "threads are not supported");
    for (int kind = 0; kind < KINDS; kind++) {
        w = open_any(kind, CELLS * sizeof(long));
        in_threads(count_up);
        MPI_Barrier(WORLD);
        MPI_Win_lock_all(0, w.win);
        in_threads(add);
        MPI_Win_unlock_all(w.win);
        MPI_Barrier(WORLD);
        long *cells = w.memory, adds = rank == 0 ? ranks * ranks * ROUNDS : 0;
        for (int at = 0; at < CELLS; at++)
            CHECK(cells[at] == (at ? adds : 2 * adds + ranks * ROUNDS), "window %d: cell %d is %ld", kind, at, cells[at]);
        close_any(&w);
    }
    return finish("window_threads");
}
