/* Keeps the reductions by which Open MPI agrees on a new communicator's context id apart from the program's
 * non-blocking collectives. MPI_Comm_idup starts those reductions from the progress loop, so each rank numbers them
 * differently among the program's calls, and the wrong ones would be paired. */
#include "coll.h"

/* The coll module's entry for MPI_Iallreduce. It only chooses one of the module's two callbacks. */
int rsamsh_iallreduce(const void *input, void *result, rsamsh_count_t count, ompi_datatype_t *datatype,
                      struct ompi_op_t *op, ompi_communicator_t *communicator, ompi_request_t **request,
                      mca_coll_base_module_t *module);
