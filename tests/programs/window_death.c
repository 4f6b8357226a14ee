/* usage: window_death lock|fence|wait|flush [hidden]
 * Rank 2 dies, holding a lock on rank 0, while rank 1 waits in such a call. Under ULFM the call fails, and the
 * survivors free the window. With "hidden" the launcher does not learn of the death. */
// ranks: 3
// cores: shared
#include "events.h"

#include <signal.h>
#include <sys/wait.h>

int main(int count, char **arguments)
{
    if (count > 2 && strcmp(getenv("OMPI_COMM_WORLD_RANK"), "2") == 0 && fork() != 0)
        return wait(NULL), pause();
    static int cell;
    const char *call = arguments[1];
    int dying = 2, code = MPI_SUCCESS;
    MPI_Group all, group;
    MPI_Win win;
    start();
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &dying, &group);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (rank == dying) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        announce("locked");
        await("waiting");
        usleep(100000);
        raise(SIGKILL);
    }
    await("locked");
    if (rank == 0) {
        await("failed");
    } else {
        announce("waiting");
        if (!strcmp(call, "lock"))
            code = MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        else if (!strcmp(call, "fence"))
            code = MPI_Win_fence(0, win);
        else if (!strcmp(call, "wait"))
            MPI_Win_post(group, 0, win), code = MPI_Win_wait(win);
        else
            for (MPI_Win_lock(MPI_LOCK_SHARED, dying, 0, win); code == MPI_SUCCESS; code = MPI_Win_flush(dying, win))
                MPI_Put(&dying, 1, MPI_INT, dying, 0, 1, MPI_INT, win);
#ifdef MPI_ERR_PROC_FAILED
        MPI_Error_class(code, &code);
        CHECK(code == MPI_ERR_PROC_FAILED, "the call gave %d", code);
#endif
        announce("failed");
    }
    CHECK(MPI_Win_free(&win) == MPI_SUCCESS, "cannot free the window");
    dprintf(STDOUT_FILENO, "rank %d survived\n", rank);
    return MPI_Finalize();
}
