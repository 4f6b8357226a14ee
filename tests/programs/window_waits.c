/* Rank 1 sleeps in every blocking call on a window. Rank 0 does its part of each call only once rank 1 has slept in
 * it. */
// ranks: 2
#include "sleeping.h"
#include "windows.h"

enum { FENCE, LOCK, LOCK_ALL, COMPLETE, WAIT, FLUSH, FREE, CALLS };

static void block_in(int call, struct window *w, MPI_Group other)
{
    switch (call) {
    case FENCE: MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win); break;
    case LOCK: MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win), MPI_Win_unlock(0, w->win); break;
    case LOCK_ALL: MPI_Win_lock_all(0, w->win), MPI_Win_unlock_all(w->win); break;
    case COMPLETE: MPI_Win_start(other, 0, w->win), MPI_Win_complete(w->win); break;
    case WAIT: MPI_Win_post(other, 0, w->win), MPI_Win_wait(w->win); break;
    case FLUSH:
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        MPI_Put(&call, 1, MPI_INT, 0, 0, 1, MPI_INT, w->win);
        MPI_Win_unlock(0, w->win);
        break;
    case FREE: close_window(w);
    }
}

static void release_from(int call, struct window *w, MPI_Group other)
{
    switch (call) {
    case LOCK:
    case LOCK_ALL: MPI_Win_unlock(0, w->win); break;
    case COMPLETE: block_in(WAIT, w, other); break;
    case WAIT: block_in(COMPLETE, w, other); break;
    case FLUSH: break;
    default: block_in(call, w, other);
    }
}

int main(void)
{
    start();
    MPI_Group all, other;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    struct window w = open_window(CREATE, sizeof(int), WORLD);
    start_watching_sleeps();
    for (int call = 0; call < CALLS; call++) {
        char away[16];
        snprintf(away, sizeof away, "away-%d", call);
        if (rank == 0 && (call == LOCK || call == LOCK_ALL))
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Barrier(WORLD);
        (rank == 0 ? announce : await)(away);
        before_sleep(call);
        if (rank == 0)
            release_from(call, &w, other);
        else
            block_in(call, &w, other);
        after_sleep();
        MPI_Barrier(WORLD);
    }
    stop_watching_sleeps();
    return finish("window_waits");
}
