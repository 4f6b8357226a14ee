/* Each mistake in a partitioned call gives its error class, and harms nothing. With an argument, errors are fatal. */
// ranks: 1
// cores: shared
#include "check.h"

#define FAILS(class, call)                                                     \
    do {                                                                       \
        int found;                                                             \
        MPI_Error_class(call, &found);                                         \
        CHECK(found == class, "%s gave error class %d", #call, found);         \
    } while (0)

#define BOTH_FAIL(class, ...)                                                  \
    FAILS(class, MPI_Psend_init(__VA_ARGS__, MPI_INFO_NULL, &sending));        \
    FAILS(class, MPI_Precv_init(__VA_ARGS__, MPI_INFO_NULL, &receiving))

int main(int count, char **arguments)
{
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, flag;
    MPI_Request sending, receiving;
    MPI_Datatype uncommitted;
    (void)arguments;
    start();
    if (count == 1)
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    BOTH_FAIL(MPI_ERR_RANK, in, 1, 1, MPI_INT, 1, 0, WORLD);
    BOTH_FAIL(MPI_ERR_RANK, in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD);
    BOTH_FAIL(MPI_ERR_TAG, in, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD);
    BOTH_FAIL(MPI_ERR_ARG, in, -1, 1, MPI_INT, 0, 0, WORLD);
    BOTH_FAIL(MPI_ERR_COUNT, in, 1, -1, MPI_INT, 0, 0, WORLD);
    BOTH_FAIL(MPI_ERR_COUNT, in, 1 << 30, (MPI_Count)1 << 40, MPI_INT, 0, 0, WORLD);
    BOTH_FAIL(MPI_ERR_TYPE, in, 1, 1, MPI_DATATYPE_NULL, 0, 0, WORLD);
    BOTH_FAIL(MPI_ERR_TYPE, in, 1, 1, uncommitted, 0, 0, WORLD);
    BOTH_FAIL(MPI_ERR_BUFFER, NULL, 1, 1, MPI_INT, 0, 0, WORLD);
    BOTH_FAIL(MPI_ERR_COMM, in, 1, 1, MPI_INT, 0, 0, MPI_COMM_NULL);

    /* The receiver has room for only three of the four ints. */
    MPI_Psend_init(out, 2, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &sending);
    MPI_Precv_init(in, 3, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &receiving);
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, sending));
    MPI_Start(&sending), MPI_Start(&receiving);
    FAILS(MPI_ERR_REQUEST, MPI_Start(&sending));
    FAILS(MPI_ERR_REQUEST, MPI_Cancel(&receiving));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, receiving));
    FAILS(MPI_ERR_REQUEST, MPI_Parrived(sending, 0, &flag));
    FAILS(MPI_ERR_ARG, MPI_Parrived(receiving, 3, &flag));
    FAILS(MPI_ERR_ARG, MPI_Parrived(receiving, -1, &flag));
    FAILS(MPI_ERR_ARG, MPI_Parrived(receiving, 0, NULL));
    FAILS(MPI_ERR_ARG, MPI_Pready(2, sending));
    FAILS(MPI_ERR_ARG, MPI_Pready(-1, sending));
    FAILS(MPI_ERR_ARG, MPI_Pready_range(1, 2, sending));
    FAILS(MPI_SUCCESS, MPI_Pready(1, sending));
    FAILS(MPI_ERR_ARG, MPI_Pready_range(0, 1, sending));
    FAILS(MPI_SUCCESS, MPI_Pready(0, sending));
    FAILS(MPI_SUCCESS, MPI_Wait(&sending, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&receiving, MPI_STATUS_IGNORE));
    CHECK(memcmp(in, (int[]){1, 2, 3, 0}, sizeof in) == 0, "the truncated data is wrong");
    return finish("partition_errors");
}
