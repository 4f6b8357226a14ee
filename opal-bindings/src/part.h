/* What rsamsh's part component needs of libmpi. Open MPI 4.1 has no partitioned communication, so there the component
 * is never opened, and these functions do nothing. */
#ifndef RSAMSH_PART_H
#define RSAMSH_PART_H
#include "libmpi.h"

enum {
    RSAMSH_ERR_ARG = MPI_ERR_ARG,
    RSAMSH_ERR_COMM = MPI_ERR_COMM,
    RSAMSH_ERR_COUNT = MPI_ERR_COUNT,
    RSAMSH_ERR_INTERN = MPI_ERR_INTERN,
    RSAMSH_ERR_TAG = MPI_ERR_TAG,
    RSAMSH_ERR_UNSUPPORTED = MPI_ERR_UNSUPPORTED_OPERATION,
#if OPAL_MAJOR_VERSION >= 5
    RSAMSH_REQUEST_PART = OMPI_REQUEST_PART,
#else
    RSAMSH_REQUEST_PART = OMPI_REQUEST_MAX,
#endif
};

/* The framework's mca_part_base_module_t and mca_part_base_component_t, spelled out since 4.1 lacks them. */
typedef int (*rsamsh_part_init_t)(void *buffer, size_t parts, size_t count, ompi_datatype_t *datatype, int rank, int tag,
                                  ompi_communicator_t *communicator, void *info, ompi_request_t **request);
typedef struct {
    int (*part_progress)(void);
    rsamsh_part_init_t part_precv_init, part_psend_init;
    ompi_request_start_fn_t part_start;
    int (*part_pready)(size_t first, size_t last, ompi_request_t *request);
    int (*part_parrived)(size_t first, size_t last, int *flag, ompi_request_t *request);
} rsamsh_part_module_t;

typedef struct {
    mca_base_component_t partm_version;
    mca_base_component_data_t partm_data;
    const rsamsh_part_module_t *(*partm_init)(int *priority, bool has_progress_threads, bool has_threads);
    int (*partm_finalize)(void);
} rsamsh_part_component_t;

/* Whether this process is going to offer rsamsh's part component: it is installed, the parameter `part` admits it, and
 * no buffer may be on a GPU. The framework opens only after the modex, so this has it find its components early. */
bool rsamsh_part_is_offered(void);
/* Adds rsamsh to the list of components that the framework tries, which by default holds only part/persist. */
void rsamsh_part_enlist(void);
/* Call this during the selection, which rsamsh's component is about to win. It keeps part/persist from being closed as
 * the loser, and returns its module, or null if it is not open. From then on, `destroyed` is called with each
 * communicator that is destroyed, and `ended` as MPI ends, while the PML and the communicators are still there. */
const rsamsh_part_module_t *rsamsh_part_begin(void (*destroyed)(ompi_communicator_t *), void (*ended)(void));
/* Has opal_progress poll part/persist until MPI ends. */
void rsamsh_part_poll_persist(void);

/* The bindings of the partitioned calls check no argument, so the component does, with these. */
bool rsamsh_is_communicator(ompi_communicator_t *communicator);
bool rsamsh_is_committed(const ompi_datatype_t *datatype);
/* Whether the error handler of `communicator`, or with null that of MPI_COMM_WORLD, is MPI_ERRORS_RETURN. */
bool rsamsh_returns_errors(const ompi_communicator_t *communicator);
#endif
