/* What rsamsh's PML needs of libmpi. The references to libmpi are weak, since a program may load OPAL without it, and
 * then uses no PML. */
#ifndef RSAMSH_PML_H
#define RSAMSH_PML_H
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
    RSAMSH_ERR_OUT_OF_RESOURCE = OMPI_ERR_OUT_OF_RESOURCE,
    RSAMSH_ERR_NOT_SAME = MPI_ERR_NOT_SAME,
    RSAMSH_ERR_REQUEST = MPI_ERR_REQUEST,
    RSAMSH_ERR_TRUNCATE = MPI_ERR_TRUNCATE,
};

#define CONTEXT_OF(communicator) (*(const uint32_t *)((const char *)(communicator) + RSAMSH_CONTEXT_OFFSET))

/* The addresses of the globals of libmpi that the PML uses. Rust gets them from here, since it cannot declare a weak
 * symbol. */
struct rsamsh_libmpi {
    mca_pml_base_module_t *pml;
    mca_pml_base_component_t *selected;
    ompi_request_fns_t *completion;
    ompi_request_t *empty_request, *null_request;
    ompi_message_t *null_message;
};
struct rsamsh_libmpi rsamsh_libmpi(void);

/* Stores a communicator's extended context id, and returns true, if its ranks have no other id in common. */
bool rsamsh_extended_id(const ompi_communicator_t *communicator, uint8_t id[16]);
const ompi_group_t *rsamsh_group_of(const ompi_communicator_t *communicator, bool is_remote);
int rsamsh_group_size(const ompi_group_t *group);
/* Returns the name of a member, packed as by rsamsh_pack_name, without making Open MPI create a process object for
 * it. */
uint64_t rsamsh_member_name(const ompi_group_t *group, int rank);

void rsamsh_retain(opal_object_t *object);
void rsamsh_release(opal_object_t *object);

void rsamsh_request_construct(ompi_request_t *request);
/* Marks the request as invalid, and frees its Fortran handle. */
void rsamsh_request_invalidate(ompi_request_t *request);
void rsamsh_request_complete(ompi_request_t *request);
void rsamsh_request_wait(ompi_request_t *request);

ompi_message_t *rsamsh_message_allocate(void);
/* Frees `*message` and its Fortran handle, and sets it to MPI_MESSAGE_NULL. */
void rsamsh_message_free(ompi_message_t **message);

/* Returns the MPI_Bsend buffer that is attached to the communicator, or else to its session. Null means the process's
 * buffer, which is the only one before 6.0. */
void *rsamsh_attached_buffer(const ompi_communicator_t *communicator);
/* Allocates `size` bytes in a buffer from rsamsh_attached_buffer, or returns null. On failure Open MPI runs progress,
 * so the caller must hold no lock. */
void *rsamsh_attached_allocate(void *buffer, size_t size);
void rsamsh_attached_free(void *buffer, void *space);
#endif
