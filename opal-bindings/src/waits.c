/* Names and envelopes for the report on a hang. See waits.h. */
#include "waits.h"
#include "pml.h"

#include "ompi/mca/pml/base/pml_base_request.h"
#include "ompi/runtime/mpiruntime.h"

/* These symbols of libmpi are weak, since a program may load OPAL without libmpi. */
#pragma weak ompi_communicator_t_class
#pragma weak ompi_group_t_class
#pragma weak ompi_mpi_communicators
#pragma weak ompi_mpi_thread_multiple

ompi_communicator_t *rsamsh_communicator_at(uint32_t context)
{
    return &ompi_mpi_communicators != NULL && GROUPS_FIT ? ompi_comm_lookup(context) : NULL;
}

const char *rsamsh_communicator_name(const ompi_communicator_t *communicator)
{
    return communicator->c_flags & OMPI_COMM_NAMEISSET ? communicator->c_name : NULL;
}

const char *rsamsh_window_name(const ompi_win_t *win)
{
    const char *name = win->w_name;
    return name != NULL && *name != '\0' ? name : NULL;
}

bool rsamsh_envelope_in_ob1(const ompi_request_t *request, struct rsamsh_envelope *envelope)
{
    const char *class = ((const opal_object_t *)request)->obj_class->cls_name;
    const mca_pml_base_request_t *base = (const mca_pml_base_request_t *)request;
    bool is_send = strcmp(class, "mca_pml_ob1_send_request_t") == 0;
    if (!is_send && strcmp(class, "mca_pml_ob1_recv_request_t") != 0)
        return false;
    *envelope = (struct rsamsh_envelope){CONTEXT_OF(base->req_comm), base->req_peer, base->req_tag, is_send};
    return true;
}

bool rsamsh_is_thread_multiple(void)
{
    return &ompi_mpi_thread_multiple == NULL || ompi_mpi_thread_multiple;
}
