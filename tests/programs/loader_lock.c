/* A thread of rank 1 loads a library, and so holds the loader's lock. Meanwhile the main thread must go to sleep in a
 * receive and get its message, and then the library's constructor must get one. */
// ranks: 2
#include "events.h"

#include <dlfcn.h>
#include <pthread.h>

static Counter sleeps;

static void receive(int tag)
{
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
    CHECK(value == tag, "message %d holds %d", tag, value);
}

void while_loading(void)
{
    announce("loading");
    await_count(sleeps, counted(sleeps) + 2);
    announce("slept");
    await("received");
    receive(1);
}

static void *load(void *unused)
{
    CHECK(dlopen("./library.so", RTLD_NOW), "%s", dlerror());
    return unused;
}

int main(void)
{
    int provided;
    pthread_t loader;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    sleeps = start_counting("btl_rsamsh_sleeps");
    if (rank == 0) {
        await("slept");
        MPI_Send(&(int){0}, 1, MPI_INT, 1, 0, WORLD);
        await("received");
        usleep(100000);
        MPI_Send(&(int){1}, 1, MPI_INT, 1, 1, WORLD);
    } else {
        CHECK(pthread_create(&loader, NULL, load, NULL) == 0, "no thread");
        await("loading");
        receive(0);
        announce("received");
        pthread_join(loader, NULL);
    }
    stop_counting(sleeps);
    return finish("loader_lock");
}
