/* A short send to a neighbour must not run Open MPI's progress. osc/pt2pt sends from within that progress with a lock held,
 * and counts on this. */
// ranks: 3
#include "check.h"

#include <dlfcn.h>

enum { ROUNDS = 100 };

static int calls;

static int count_call(void)
{
    calls++;
    return 0;
}

int main(void)
{
    start();
    int (*join)(int (*)(void)) = dlsym(RTLD_DEFAULT, "opal_progress_register");
    int (*leave)(int (*)(void)) = dlsym(RTLD_DEFAULT, "opal_progress_unregister");
    join(count_call);
    for (int round = 0; round < ROUNDS; round++) {
        /* The first round makes the connection, which may have to wait. */
        if (rank == 0) {
            usleep(1000);
            calls = 0;
            MPI_Send(&round, 1, MPI_INT, 1, 0, WORLD);
            CHECK(calls == 0 || round == 0, "a send ran Open MPI's progress");
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        } else if (rank == 1) {
            MPI_Recv(&(int){0}, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        }
    }
    leave(count_call);
    return finish("nested_progress");
}
