/* Sends that wait in the backlog go out during later sends, even if the program calls nothing that waits or tests. */
// ranks: 2
#include "events.h"

enum { BURST = 1000, MOST = 30000, PAUSE_US = 1000, LAST = 1 };

static int numbers[MOST];
static MPI_Request requests[MOST];

static void send(int at, int tag)
{
    numbers[at] = at;
    MPI_Isend(&numbers[at], 1, MPI_INT, 1, tag, WORLD, &requests[at]);
}

static void send_until_the_burst_is_received(void)
{
    int at = 0;
    await("absent");
    while (at < BURST)
        send(at++, 0);
    announce("sent");
    while (access("received", F_OK) != 0) {
        CHECK(at < MOST - 1, "the burst still waits after %d later sends", at - BURST);
        send(at++, 0);
        usleep(PAUSE_US);
    }
    send(at++, LAST);
    MPI_Waitall(at, requests, MPI_STATUSES_IGNORE);
}

static void receive_all(void)
{
    MPI_Status status = {0};
    announce("absent");
    await("sent");
    for (int at = 0, number; status.MPI_TAG != LAST; at++) {
        MPI_Recv(&number, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status);
        CHECK(number == at, "message %d came in place of %d", number, at);
        if (at == BURST - 1)
            announce("received");
    }
}

int main(void)
{
    start();
    MPI_Barrier(WORLD);
    if (rank == 0)
        send_until_the_burst_is_received();
    else
        receive_all();
    return finish("backlog_moves");
}
