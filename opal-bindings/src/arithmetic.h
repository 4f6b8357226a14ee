/* Puts rsamsh's kernels into the tables of MPI's predefined operations, which all of Open MPI's reductions and
 * accumulates use. Open MPI's own kernels mistake the sign of some types, saturate narrow sums, and treat Fortran's
 * quadruple precision as C's long double. */
#include "libmpi.h"

/* Combines `count` elements at `old` and at `operands` by `op`, and stores the results in `cells`. Returns false,
 * having stored nothing, if there is no kernel for `type`. */
typedef bool (*rsamsh_combiner)(MPI_Op op, MPI_Datatype type, void *cells, const void *old, const void *operands,
                                size_t count);

/* Installs `combine` in the tables. Call it each time that MPI starts, since Open MPI then refills them. */
void rsamsh_install_kernels(rsamsh_combiner combine);

/* Combines `operands` into `cells` with the kernel in those tables. Unlike MPI_Reduce_local, it needs no MPI_COMM_SELF,
 * which a program with only sessions lacks. */
void rsamsh_reduce_local(const void *operands, void *cells, int count, MPI_Datatype predefined, MPI_Op op);
