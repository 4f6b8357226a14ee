/* Three small jobs of the kind that real programs do, with their results and times: heat spreading over a plate
 * that is cut into strips, tasks that are drawn from a one-sided counter, and a histogram that all ranks sum. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 1024, ROWS = 4, STEPS = 100000, TASKS = 400000, BINS = 512, SAMPLES = 64 };

static int rank, ranks;

/* A halo exchange. Each rank owns ROWS rows of the plate, and keeps a copy of each neighbour's nearest row above and
 * below them. Returns the total heat. */
static double spread_heat(void)
{
    static double plates[2][ROWS + 2][WIDTH];
    int up = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int down = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    for (int x = 0; rank == 0 && x < WIDTH; x++)
        plates[0][0][x] = plates[1][0][x] = 100;

    for (int step = 0; step < STEPS; step++) {
        double(*old)[WIDTH] = plates[step % 2], (*new)[WIDTH] = plates[1 - step % 2];
        MPI_Request halo[4];
        MPI_Irecv(old[0], WIDTH, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &halo[0]);
        MPI_Irecv(old[ROWS + 1], WIDTH, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &halo[1]);
        MPI_Isend(old[1], WIDTH, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &halo[2]);
        MPI_Isend(old[ROWS], WIDTH, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &halo[3]);
        MPI_Waitall(4, halo, MPI_STATUSES_IGNORE);
        for (int y = 1; y <= ROWS; y++)
            for (int x = 1; x < WIDTH - 1; x++)
                new[y][x] = (old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 4;
    }

    double heat = 0, total;
    for (int y = 1; y <= ROWS; y++)
        for (int x = 0; x < WIDTH; x++)
            heat += plates[STEPS % 2][y][x];
    MPI_Allreduce(&heat, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

/* A one-sided counter. Rank 0 owns it, and the other ranks draw task numbers from it. Returns the sum of the numbers. */
static double draw_tasks(void)
{
    int64_t *next = calloc(1, sizeof *next), one = 1, task = 0;
    double sum = 0, total;
    MPI_Win win;
    MPI_Win_create(next, sizeof *next, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    while (rank != 0 && task < TASKS) {
        sum += (double)task;
        MPI_Fetch_and_op(&one, &task, MPI_INT64_T, 0, 0, MPI_SUM, win);
        MPI_Win_flush(0, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Allreduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Win_free(&win);
    free(next);
    return total;
}

/* In each step every rank bins a few random samples, and an allreduce gives all ranks the whole histogram. */
static double sum_histograms(void)
{
    static int own[BINS], all[BINS];
    uint32_t random = rank + 1;
    double seen = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int sample = 0; sample < SAMPLES; sample++) {
            random = random * 1664525 + 1013904223;
            own[(random >> 16) % BINS]++;
        }
        MPI_Allreduce(own, all, BINS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        seen += all[step % BINS];
    }
    return seen;
}

static void show(const char *name, double (*job)(void))
{
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime(), result = job();
    if (rank == 0)
        printf("  %-18s result %-16.12g %.3f s\n", name, result, MPI_Wtime() - began);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    show("halo exchange", spread_heat);
    show("one-sided counter", draw_tasks);
    show("global histogram", sum_histograms);
    return MPI_Finalize();
}
