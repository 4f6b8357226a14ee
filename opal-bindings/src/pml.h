/* What a PML needs of libmpi. A program may have OPAL alone, and then loads no PML, so pml.c's references are weak. */
#include "libmpi.h"

#include "ompi/message/message.h"
#include "opal/datatype/opal_datatype_internal.h"

enum {
#if OPAL_MAJOR_VERSION >= 5
    RSAMSH_PML_API_MINOR = 1,
    RSAMSH_CONTEXT_OFFSET = offsetof(ompi_communicator_t, c_index),
#else
    RSAMSH_PML_API_MINOR = 0,
    RSAMSH_CONTEXT_OFFSET = offsetof(ompi_communicator_t, c_contextid),
#endif
    RSAMSH_FLAGS_OFFSET = offsetof(ompi_communicator_t, c_flags),
    RSAMSH_COMMUNICATOR_IS_PREDEFINED = OMPI_COMM_INTRINSIC,
    RSAMSH_DATATYPE_IS_PREDEFINED = OMPI_DATATYPE_FLAG_PREDEFINED,
    RSAMSH_ANY_SOURCE = MPI_ANY_SOURCE,
    RSAMSH_ANY_TAG = MPI_ANY_TAG,
    RSAMSH_UNDEFINED = MPI_UNDEFINED,
    RSAMSH_ERR_BUFFER = MPI_ERR_BUFFER,
    RSAMSH_ERR_IN_STATUS = MPI_ERR_IN_STATUS,
    RSAMSH_ERR_NOT_SAME = MPI_ERR_NOT_SAME,
    RSAMSH_ERR_REQUEST = MPI_ERR_REQUEST,
    RSAMSH_ERR_TRUNCATE = MPI_ERR_TRUNCATE,
};

struct rsamsh_libmpi {
    mca_pml_base_module_t *pml;
    mca_pml_base_component_t *selected;
    ompi_request_fns_t *completion;
    ompi_request_t *empty_request, *null_request;
    ompi_message_t *null_message;
};
struct rsamsh_libmpi rsamsh_libmpi(void);

/* Has the framework ask pml/rsamsh and ob1, which by default it does only of a few that it knows. */
void rsamsh_pml_enlist(void);
bool rsamsh_pml_is_alone(void);

/* Where the value of an MCA parameter is, or null. */
const void *rsamsh_parameter(const char *name);

/* Why the PML that has been selected must be left as it is. The last two concern no other layer. */
enum rsamsh_obstacle {
    RSAMSH_NO_OBSTACLE,
    RSAMSH_NOT_OB1,
    RSAMSH_OTHER_LAYOUT,
    RSAMSH_ACCELERATOR,
    RSAMSH_OBSERVER,
    RSAMSH_DIRECT_CALL,
    RSAMSH_FAULT_TOLERANCE,
};
enum rsamsh_obstacle rsamsh_pml_obstacle(void);

/* Whether a communicator has the same context id on all of its ranks. */
bool rsamsh_has_common_context(const ompi_communicator_t *communicator);
const ompi_group_t *rsamsh_group_of(const ompi_communicator_t *communicator, bool is_remote);
int rsamsh_group_size(const ompi_group_t *group);
/* As rsamsh_proc_name. It makes no object for the process. */
uint64_t rsamsh_member_name(const ompi_group_t *group, int rank);

void rsamsh_retain(opal_object_t *object);
void rsamsh_release(opal_object_t *object);

void rsamsh_request_construct(ompi_request_t *request);
/* Frees its Fortran handle. */
void rsamsh_request_invalidate(ompi_request_t *request);
void rsamsh_request_complete(ompi_request_t *request);
void rsamsh_request_wait(ompi_request_t *request);

ompi_message_t *rsamsh_message_allocate(void);
/* Leaves MPI_MESSAGE_NULL. */
void rsamsh_message_free(ompi_message_t **message);

/* The buffer that the program has attached to a communicator or else to its Session, or null for that of the process. */
void *rsamsh_attached_buffer(const ompi_communicator_t *communicator);
/* Space in such a buffer. A failure runs progress. */
void *rsamsh_attached_allocate(void *buffer, size_t size);
void rsamsh_attached_free(void *buffer, void *space);
