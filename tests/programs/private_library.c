/* Loads Open MPI privately, as Python and Julia do, and passes a barrier, for which rank 1 waits long. */
// ranks: 2
// cores: shared
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    void *mpi = dlopen("libmpi.so.40", RTLD_NOW | RTLD_LOCAL);
    if (!mpi || dlsym(dlopen(NULL, RTLD_NOW), "opal_progress"))
        return 1;
    int (*init)(int *, char ***) = dlsym(mpi, "MPI_Init");
    int (*barrier)(void *) = dlsym(mpi, "MPI_Barrier");
    int (*finalize)(void) = dlsym(mpi, "MPI_Finalize");
    if (init(NULL, NULL))
        return 1;
    if (atoi(getenv("OMPI_COMM_WORLD_RANK")) == 0)
        sleep(1);
    if (barrier(dlsym(mpi, "ompi_mpi_comm_world")) || finalize())
        return 1;
    return puts("ok private_library") < 0;
}
