/* usage: sanitized none|receive|long-receive|allreduce|get|block
 * Rank 1 has MPI, or else its own code, write past the end of a buffer. AddressSanitizer must report that. */
// ranks: 2
// cores: shared
// flags: -fsanitize=address
#include "check.h"

enum { SHORT = 8, LONG = 1 << 20 };

const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

static const char *fault;

static void *room(const char *call, size_t bytes)
{
    return zeroed(rank == 1 && strcmp(fault, call) == 0 ? bytes / 2 : bytes);
}

static void pass(const char *call, int bytes)
{
    if (rank == 0)
        MPI_Send(zeroed(bytes), bytes, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(room(call, bytes), bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int count, char **arguments)
{
    fault = arguments[count - 1];
    start();
    pass("receive", SHORT);
    pass("long-receive", LONG);
    MPI_Allreduce(zeroed(2 * sizeof(double)), room("allreduce", 2 * sizeof(double)), 2, MPI_DOUBLE, MPI_SUM, WORLD);

    MPI_Win win;
    volatile char *block;
    MPI_Win_allocate(SHORT, 1, MPI_INFO_NULL, WORLD, (void *)&block, &win);
    MPI_Win_fence(0, win);
    MPI_Get(room("get", SHORT), SHORT, MPI_BYTE, 0, 0, SHORT, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);

    MPI_Alloc_mem(SHORT, MPI_INFO_NULL, (void *)&block);
    block[strcmp(fault, "block") == 0 ? SHORT : 0] = 1;
    MPI_Free_mem((void *)block);
    return finish("sanitized");
}
