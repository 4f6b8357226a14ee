/* usage: killed SEED
 * Rank 1 is killed at a seeded moment: while connecting, in a stream of messages, in a large copy, or asleep.
 * Its parent hides that from the launcher, so rank 0 can learn of it only from rsamsh. Rank 0 prints how many
 * milliseconds passed until Open MPI's error callback came to its fatal end. */
// ranks: 2
#include "check.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>

enum { CONNECTING, MESSAGES, COPYING, ASLEEP, MOMENTS, LARGE = 8 << 20 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * time.tv_sec + 1e-6 * time.tv_nsec;
}

static void report(void)
{
    double death = 0;
    FILE *note = fopen("death", "r");
    CHECK(note && fscanf(note, "%lf", &death) == 1, "an error came before any death");
    dprintf(STDOUT_FILENO, "noticed after %.0f ms\n", now() - death);
    fclose(fopen("noticed", "w"));
    _exit(0);
}

/* These two functions replace the ones by which ob1's error callback ends a job, in Open MPI 5.0 and in 4.1. */
void ompi_mpi_errors_are_fatal_comm_handler(void *comm, int *code, const char *place, ...)
{
    (void)comm, (void)code;
    CHECK(strcmp(place, "the rsamsh BTL") == 0, "the error came from %s", place);
    report();
}

void ompi_rte_abort(int code, const char *line, ...)
{
    (void)code;
    CHECK(!line, "Open MPI would print the stray line '%s'", line);
    report();
}

/* This replaces the function by which rsamsh ends a job that has no ob1. */
int ompi_mpi_abort(void *comm, int code)
{
    (void)comm, (void)code;
    report();
    return 0;
}

static void die_within(long microseconds)
{
    timer_t timer;
    long delay = 1 + rand() % microseconds;
    FILE *note = fopen("death", "w");
    fprintf(note, "%f\n", now() + 1e-3 * delay);
    fclose(note);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000 * delay}}, NULL);
}

int main(int count, char **arguments)
{
    int seed = atoi(arguments[count - 1]), moment = seed % MOMENTS;
    srand(seed);
    if (strcmp(getenv("OMPI_COMM_WORLD_RANK"), "1") == 0 && fork() != 0) {
        wait(NULL);
        while (access("noticed", F_OK) != 0)
            usleep(2000);
        return 0;
    }
    start();
    uint8_t *out = zeroed(LARGE), *in = zeroed(LARGE);
    int peer = 1 - rank, bytes = moment == COPYING ? LARGE : 1 << rand() % 17;
    if (moment != CONNECTING)
        MPI_Barrier(WORLD);
    if (rank == 1)
        die_within(moment == CONNECTING ? 600 : moment == ASLEEP ? 60000 : 20000);
    if (moment == ASLEEP)
        MPI_Recv(in, 1, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    for (int round = 1;; round++) {
        out[0] = out[bytes - 1] = round;
        MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(in[0] == (uint8_t)round && in[bytes - 1] == (uint8_t)round, "a message from the dying rank is wrong");
    }
}
