/* Groups, requests and messages, in libmpi's terms. See pml.h. */
#include "pml.h"
#include "shim.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/runtime/params.h"

#pragma weak mca_pml
#pragma weak mca_pml_base_bsend_request_alloc_buf
#pragma weak mca_pml_base_bsend_request_free
#pragma weak mca_pml_base_selected_component
#pragma weak ompi_message_f_to_c_table
#pragma weak ompi_message_null
#pragma weak ompi_message_t_class
#pragma weak ompi_proc_local_proc
#pragma weak ompi_request_empty
#pragma weak ompi_request_f_to_c_table
#pragma weak ompi_request_functions
#pragma weak ompi_request_null
#pragma weak ompi_request_t_class
#pragma weak ompi_sync_wait_mt

/* Each series lacks some of these symbols of OPAL. They are weak, so that a plugin for the wrong series still loads and
 * can report the mismatch. */
#if OPAL_MAJOR_VERSION >= 5
#pragma weak opal_threads_base_wait_sync_list
#pragma weak opal_threads_pthreads_yield_fn
#endif

#if OPAL_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
#pragma weak ompi_ftmpi_enabled
#pragma weak ompi_ftmpi_output_handle
#pragma weak ompi_request_is_failed_fn
#endif

struct rsamsh_libmpi rsamsh_libmpi(void)
{
    return (struct rsamsh_libmpi){&mca_pml, &mca_pml_base_selected_component, &ompi_request_functions,
                                  &ompi_request_empty, MPI_REQUEST_NULL, MPI_MESSAGE_NULL};
}

bool rsamsh_extended_id(const ompi_communicator_t *communicator, uint8_t id[16])
{
#if OPAL_MAJOR_VERSION >= 5
    _Static_assert(sizeof communicator->c_contextid == 16, "the extended context id has changed");
    memcpy(id, &communicator->c_contextid, 16);
    return !OMPI_COMM_IS_GLOBAL_INDEX(communicator);
#else
    (void)communicator, (void)id;
    return false;
#endif
}

const ompi_group_t *rsamsh_group_of(const ompi_communicator_t *communicator, bool is_remote)
{
    return is_remote ? communicator->c_remote_group : communicator->c_local_group;
}

int rsamsh_group_size(const ompi_group_t *group)
{
    return group->grp_proc_count;
}

uint64_t rsamsh_member_name(const ompi_group_t *group, int rank)
{
    ompi_proc_t *proc = group->grp_proc_pointers[rank];
    return rsamsh_pack_name(ompi_proc_is_sentinel(proc) ? ompi_proc_sentinel_to_name((uintptr_t)proc)
                                                        : proc->super.proc_name);
}

void rsamsh_retain(opal_object_t *object)
{
    OBJ_RETAIN(object);
}

void rsamsh_release(opal_object_t *object)
{
    OBJ_RELEASE(object);
}

void rsamsh_request_construct(ompi_request_t *request)
{
    OBJ_CONSTRUCT(request, ompi_request_t);
}

void rsamsh_request_invalidate(ompi_request_t *request)
{
    OMPI_REQUEST_FINI(request);
}

void rsamsh_request_complete(ompi_request_t *request)
{
    opal_atomic_wmb();
    ompi_request_complete(request, true);
}

void rsamsh_request_wait(ompi_request_t *request)
{
    ompi_request_wait_completion(request);
}

ompi_message_t *rsamsh_message_allocate(void)
{
    /* Open MPI's free list of messages is avoided, since its inline code needs an atomic instruction that not every
     * processor has. */
    return OBJ_NEW(ompi_message_t);
}

void rsamsh_message_free(ompi_message_t **message)
{
    if ((*message)->m_f_to_c_index != MPI_UNDEFINED)
        opal_pointer_array_set_item(&ompi_message_f_to_c_table, (*message)->m_f_to_c_index, NULL);
    OBJ_RELEASE(*message);
    *message = MPI_MESSAGE_NULL;
}

#if OPAL_MAJOR_VERSION >= 6

#pragma weak ompi_mpi_instance_null

void *rsamsh_attached_buffer(const ompi_communicator_t *communicator)
{
    if (communicator->bsend_buffer != NULL || communicator->instance == MPI_SESSION_NULL)
        return communicator->bsend_buffer;
    return communicator->instance->bsend_buffer;
}

/* A stand-in communicator that names only `buffer`. Open MPI looks the buffer up in a communicator on each call, but by
 * the time that the space is freed, the message's own communicator may be gone or have another buffer. */
#define COMMUNICATOR_WITH(buffer) (&(ompi_communicator_t){.bsend_buffer = buffer, .instance = MPI_SESSION_NULL})

void *rsamsh_attached_allocate(void *buffer, size_t size)
{
    return mca_pml_base_bsend_request_alloc_buf(COMMUNICATOR_WITH(buffer), size);
}

void rsamsh_attached_free(void *buffer, void *space)
{
    mca_pml_base_bsend_request_free(COMMUNICATOR_WITH(buffer), space);
}

#else

void *rsamsh_attached_buffer(const ompi_communicator_t *communicator)
{
    (void)communicator;
    return NULL;
}

void *rsamsh_attached_allocate(void *buffer, size_t size)
{
    (void)buffer;
    return mca_pml_base_bsend_request_alloc_buf(size);
}

void rsamsh_attached_free(void *buffer, void *space)
{
    (void)buffer;
    mca_pml_base_bsend_request_free(space);
}

#endif
