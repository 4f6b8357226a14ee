/* Putting rsamsh's kernels into the tables of MPI's predefined operations, from which all of Open MPI's reductions and
 * accumulates take their arithmetic. Its own mistakes the sign of some types, saturates narrow sums, and takes Fortran's
 * quadruple precision for C's long double. */
#include "libmpi.h"

/* Stores what `op` makes of `count` elements at `old` and at `operands`, unless it has no kernel for their type. */
typedef bool (*rsamsh_combiner)(MPI_Op op, MPI_Datatype type, void *cells, const void *old, const void *operands,
                                size_t count);

/* Open MPI fills the tables anew each time that it starts. */
void rsamsh_install_kernels(rsamsh_combiner combine);

/* Combines `operands` into `cells` by those tables. Unlike MPI_Reduce_local, it needs no MPI_COMM_SELF. */
void rsamsh_reduce_local(const void *operands, void *cells, int count, MPI_Datatype predefined, MPI_Op op);
