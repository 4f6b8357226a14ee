/* A cancelled send ends while its receiver is outside MPI. And where a cancel races with the match, the message is
 * either cancelled or received, and both ends agree which. */
// ranks: 2
#include "check.h"

enum { RACES = 2000, LARGEST = 100000, DATA = 1, VERDICT = 2 };

static uint8_t data[LARGEST];

static int cancel(MPI_Request *request)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    return is_cancelled;
}

static void cancel_alone(void)
{
    MPI_Request request;
    int is_seen;
    if (rank == 0) {
        MPI_Issend(data, LARGEST, MPI_BYTE, 1, DATA, WORLD, &request);
        while (access("seen", F_OK) != 0)
            MPI_Request_get_status(request, &is_seen, MPI_STATUS_IGNORE);
        CHECK(cancel(&request), "a send with no receive was not cancelled");
        fclose(fopen("cancelled", "w"));
        return;
    }
    MPI_Probe(0, DATA, WORLD, MPI_STATUS_IGNORE);
    fclose(fopen("seen", "w"));
    while (access("cancelled", F_OK) != 0)
        usleep(1000);
    MPI_Iprobe(0, DATA, WORLD, &is_seen, MPI_STATUS_IGNORE);
    CHECK(!is_seen, "a cancelled send can still be probed");
}

static void race(int number)
{
    int bytes = number % 2 ? LARGEST : 8, is_cancelled, is_there;
    MPI_Request request;
    fill(data, bytes, rank ? -1 : number);
    if (rank == 1)
        MPI_Irecv(data, bytes, MPI_BYTE, 0, DATA, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Issend(data, bytes, MPI_BYTE, 1, DATA, WORLD, &request);
        for (int poll = 0; poll < number % 23; poll++)
            MPI_Iprobe(1, DATA, WORLD, &is_there, MPI_STATUS_IGNORE);
        is_cancelled = cancel(&request);
        MPI_Send(&is_cancelled, 1, MPI_INT, 1, VERDICT, WORLD);
        return;
    }
    MPI_Recv(&is_cancelled, 1, MPI_INT, 0, VERDICT, WORLD, MPI_STATUS_IGNORE);
    CHECK(cancel(&request) == is_cancelled, "race %d: the two ends disagree", number);
    verify(data, bytes, is_cancelled ? -1 : number, "the buffer");
}

int main(void)
{
    start();
    cancel_alone();
    for (int number = 0; number < RACES; number++)
        race(number);
    return finish("cancel_races");
}
