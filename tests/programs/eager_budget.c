/* With a budget of 4 MiB, blocking sends need no receive until they fill it. A sender that goes on is held back
 * for a while, and is let go again once its messages have been received. */
// ranks: 2
#include "check.h"

#include <malloc.h>

enum { BYTES = 65536, WITHIN = 60, BEYOND = 2000, POLLS = 200000, MOST_GROWTH = 8 << 20 };

static uint8_t data[BYTES];

static void send_all(int count)
{
    for (int at = 0; at < count; at++) {
        memcpy(data, &at, sizeof at);
        MPI_Send(data, BYTES, MPI_BYTE, 1, 0, WORLD);
    }
}

static void receive_all(int count)
{
    for (int at = 0; at < count; at++) {
        MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(memcmp(data, &at, sizeof at) == 0, "message %d is out of turn", at);
    }
}

static void send_before_the_receives(void)
{
    if (rank == 0)
        send_all(WITHIN);
    MPI_Barrier(WORLD);
    if (rank == 1)
        receive_all(WITHIN);
    MPI_Barrier(WORLD);
}

int main(void)
{
    start();
    send_before_the_receives();
    if (rank == 0) {
        send_all(BEYOND);
    } else {
        size_t before = mallinfo2().uordblks;
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int poll = 0, found; poll < POLLS; poll++)
            MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(mallinfo2().uordblks < before + MOST_GROWTH, "memory grew by %zu bytes", mallinfo2().uordblks - before);
        receive_all(BEYOND);
    }
    MPI_Barrier(WORLD);
    send_before_the_receives();
    return finish("eager_budget");
}
