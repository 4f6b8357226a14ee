/* usage: mismatches [early] KIND
 * The ranks make collective calls that do not match. At least one must get an error, and none a wrong value or a hang.
 * With "early", the communicator's calls still go by messages. */
// ranks: 2
// cores: shared
#include "check.h"

enum { LONG = 100000 };
static double in[LONG], out[LONG];

static int is(const char *kind, const char *name)
{
    return strcmp(kind, name) == 0;
}

static int mismatch(const char *kind, MPI_Comm comm)
{
    if (is(kind, "call"))
        return rank ? MPI_Barrier(comm) : MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, comm);
    if (is(kind, "operation"))
        return MPI_Allreduce(in, out, 1, MPI_DOUBLE, rank ? MPI_MAX : MPI_SUM, comm);
    if (is(kind, "length"))
        return MPI_Allreduce(in, out, rank ? LONG : LONG / 2, MPI_DOUBLE, MPI_SUM, comm);
    if (is(kind, "short"))
        return MPI_Bcast(in, rank ? 3 : 2, MPI_DOUBLE, 0, comm);
    /* Each rank names the other as the root, so both wait for data. */
    if (is(kind, "no-root"))
        return MPI_Bcast(in, 1, MPI_DOUBLE, 1 - rank, comm);
    /* Both ranks are roots and neither reads, so only the next collective can detect the mismatch. */
    CHECK(is(kind, "two-roots"), "there is no kind %s", kind);
    return MPI_Bcast(in, 1, MPI_DOUBLE, rank, comm) ?: MPI_Barrier(comm);
}

int main(int count, char **arguments)
{
    start();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int call = 0; count == 2 && call < 10; call++)
        MPI_Barrier(comm);
    /* In this call it is no error that the receive buffer is longer than the data. */
    in[0] = 7;
    int status = MPI_Scatterv(in, (int[]){1, 1}, (int[]){0, 0}, MPI_DOUBLE, out, LONG, MPI_DOUBLE, 0, comm);
    CHECK(status == MPI_SUCCESS && out[0] == 7, "a scatter into a longer buffer failed");

    const char *kind = arguments[count - 1];
    int class, of_length = is(kind, "length") || is(kind, "short");
    MPI_Error_class(mismatch(kind, comm), &class);
    MPI_Allreduce(MPI_IN_PLACE, &class, 1, MPI_INT, MPI_MAX, WORLD);
    CHECK(class == (of_length ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME), "the error's class is %d", class);
    CHECK(!of_length || MPI_Barrier(comm) == MPI_SUCCESS, "the communicator is spoilt");
    return finish("mismatches");
}
