/* The service thread takes no signal but those of its own faults, and still answers for a rank that has forked. */
// ranks: 2
#include "check.h"

#include <glob.h>
#include <signal.h>
#include <sys/wait.h>

static unsigned long long signals_blocked_in_service_thread(void)
{
    glob_t threads;
    unsigned long long blocked = 0;
    glob("/proc/self/task/*/status", 0, NULL, &threads);
    for (size_t at = 0; at < threads.gl_pathc; at++) {
        char line[256];
        FILE *status = fopen(threads.gl_pathv[at], "r");
        /* A thread may have ended since it was listed. */
        if (!status)
            continue;
        if (fgets(line, sizeof line, status) && strcmp(line, "Name:\trsamsh\n") == 0)
            while (fgets(line, sizeof line, status))
                sscanf(line, "SigBlk: %llx", &blocked);
        fclose(status);
    }
    return blocked;
}

int main(void)
{
    start();
    volatile int *flag = zeroed(sizeof *flag);
    int one = 1, status = -1;
    MPI_Win win;
    MPI_Win_create((void *)flag, sizeof *flag, 1, MPI_INFO_NULL, WORLD, &win);
    unsigned long long blocked = signals_blocked_in_service_thread();
    for (int number = 1; number < 32; number++) {
        int is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
                       number == SIGTRAP || number == SIGSYS;
        int is_blocked = blocked >> (number - 1) & 1;
        CHECK(is_blocked == !(is_fault || number == SIGKILL || number == SIGSTOP), "signal %d is %sblocked", number,
              is_blocked ? "" : "not ");
    }

    if (fork() == 0)
        _exit(0);
    CHECK(wait(&status) > 0 && status == 0 && system("true") == 0, "a child failed");
    MPI_Barrier(WORLD);
    if (rank == 0) {
        usleep(100000);
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
        MPI_Win_unlock(1, win);
    }
    while (rank == 1 && !*flag)
        continue;
    MPI_Win_free(&win);
    return finish("fork_and_signals");
}
