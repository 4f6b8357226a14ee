/* A worker dies after it has disconnected the intercommunicator to its parent, but not the one that was merged from
 * that. The parent waits for it there. The worker's own parent process hides the death from the launcher. */
// ranks: 1
// cores: shared
#include "events.h"

#include <signal.h>
#include <sys/wait.h>

int main(int count, char **arguments)
{
    int is_worker = count > 1, value = 0;
    char own[16];
    if (is_worker && fork() != 0) {
        for (wait(NULL); kill(atoi(arguments[1]), 0) == 0;)
            usleep(1000);
        return 0;
    }
    snprintf(own, sizeof own, "%d", getpid());
    start();
    MPI_Comm others, merged;
    if (is_worker)
        MPI_Comm_get_parent(&others);
    else
        MPI_Comm_spawn(arguments[0], (char *[]){own, NULL}, 1, MPI_INFO_NULL, 0, WORLD, &others,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(others, is_worker, &merged);
    MPI_Comm_disconnect(&others);
    if (is_worker) {
        await("disconnected");
        _exit(0);
    }
    dprintf(STDOUT_FILENO, "disconnected\n");
    announce("disconnected");
    MPI_Recv(&value, 1, MPI_INT, 1, 0, merged, MPI_STATUS_IGNORE);
    return finish("death_while_merged");
}
