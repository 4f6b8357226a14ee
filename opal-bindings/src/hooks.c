/* Wraps libmpi's blocking calls and its communicator events. See hooks.h. */
#include "hooks.h"

#include "pml.h"
#include "wrappers.h"

/* These symbols of libmpi are weak, since a program may load OPAL without libmpi. */
#pragma weak mca_pml
#pragma weak ompi_communicator_t_class
#pragma weak ompi_group_t_class
#pragma weak ompi_request_functions

static _Thread_local struct rsamsh_call of_thread;
static struct rsamsh_call of_process;

struct rsamsh_call *rsamsh_current_call(void)
{
    return opal_uses_threads ? &of_thread : &of_process;
}

/* The blocking functions that are wrapped. Each row gives a table, one of its entries, that function's parameters and
 * arguments, and the fields of its rsamsh_wait. */
#define MESSAGE(comm, rank, tag, is_send) .has_envelope = true, .envelope = {CONTEXT_OF(comm), rank, tag, is_send}
#define WAITS(X)                                                                                              \
    X(mca_pml, pml_recv,                                                                                      \
      (void *a, size_t b, ompi_datatype_t *c, int d, int e, ompi_communicator_t *f, ompi_status_public_t *g), \
      (a, b, c, d, e, f, g), MESSAGE(f, d, e, false))                                                         \
    X(mca_pml, pml_mrecv, (void *a, size_t b, ompi_datatype_t *c, MPI_Message *d, ompi_status_public_t *e),   \
      (a, b, c, d, e), .count = 0)                                                                            \
    X(mca_pml, pml_send,                                                                                      \
      (const void *a, size_t b, ompi_datatype_t *c, int d, int e, mca_pml_base_send_mode_t f, MPI_Comm g),    \
      (a, b, c, d, e, f, g), MESSAGE(g, d, e, true))                                                          \
    X(mca_pml, pml_probe, (int a, int b, MPI_Comm c, ompi_status_public_t *d), (a, b, c, d),                  \
      MESSAGE(c, a, b, false))                                                                                \
    X(mca_pml, pml_mprobe, (int a, int b, MPI_Comm c, MPI_Message *d, ompi_status_public_t *e),               \
      (a, b, c, d, e), MESSAGE(c, a, b, false))                                                               \
    X(ompi_request_functions, req_wait, (MPI_Request *a, ompi_status_public_t *b), (a, b),                    \
      .requests = a, .count = 1)                                                                              \
    X(ompi_request_functions, req_wait_all, (size_t a, MPI_Request *b, ompi_status_public_t *c), (a, b, c),   \
      .requests = b, .count = a)                                                                              \
    X(ompi_request_functions, req_wait_any, (size_t a, MPI_Request *b, int *c, ompi_status_public_t *d),      \
      (a, b, c, d), .requests = b, .count = a, .needs_any = true)                                             \
    X(ompi_request_functions, req_wait_some,                                                                  \
      (size_t a, MPI_Request *b, int *c, int *d, ompi_status_public_t *e), (a, b, c, d, e),                   \
      .requests = b, .count = a, .needs_any = true)

/* Makes `call` with `current` marked as a wait for the other arguments, and returns its status. */
#define RETURN_WAITING(current, call, ...)                     \
    struct rsamsh_wait wait = {__VA_ARGS__};                   \
    enum rsamsh_caller caller = current.caller;                \
    struct rsamsh_wait *outer = current.wait;                  \
    current.caller = RSAMSH_OPEN_MPI_WAIT, current.wait = &wait; \
    int status = call;                                         \
    current.caller = caller, current.wait = outer;             \
    return status;

/* Defines the wrapper of one row. In a plugin, reaching a thread-local costs a call, for which all arguments must be
 * saved. That path is a separate function, so that programs without threads do not pay for it. */
#define WAIT(table, entry, parameters, arguments, ...)                   \
    static int(*inner_##entry) parameters;                               \
    __attribute__((noinline)) static int threaded_##entry parameters     \
    {                                                                    \
        RETURN_WAITING(of_thread, inner_##entry arguments, __VA_ARGS__)  \
    }                                                                    \
    static int outer_##entry parameters                                  \
    {                                                                    \
        if (opal_uses_threads)                                           \
            return threaded_##entry arguments;                           \
        RETURN_WAITING(of_process, inner_##entry arguments, __VA_ARGS__) \
    }
WAITS(WAIT)

static void (*on_joined)(const void *, uint32_t), (*on_freed)(const void *);
static int (*inner_pml_add_comm)(MPI_Comm), (*inner_pml_del_comm)(MPI_Comm);

/* Calls on_joined for the other jobs in `group`, once for each stretch of ranks of one job. */
static void note_jobs(MPI_Comm communicator, const ompi_group_t *group)
{
    uint32_t last = OPAL_PROC_MY_NAME.jobid;
    for (int rank = 0; group != NULL && rank < group->grp_proc_count; rank++) {
        /* A sentinel is a name in place of a process object. Only processes of this job can be sentinels, so those are
         * skipped. */
        ompi_proc_t *proc = group->grp_proc_pointers[rank];
        if (proc != NULL && !ompi_proc_is_sentinel(proc) && proc->super.proc_name.jobid != last)
            on_joined(communicator, last = proc->super.proc_name.jobid);
    }
}

static int outer_pml_add_comm(MPI_Comm communicator)
{
    note_jobs(communicator, communicator->c_local_group);
    if (communicator->c_remote_group != communicator->c_local_group)
        note_jobs(communicator, communicator->c_remote_group);
    return inner_pml_add_comm(communicator);
}

static int outer_pml_del_comm(MPI_Comm communicator)
{
    on_freed(communicator);
    return inner_pml_del_comm(communicator);
}

bool rsamsh_hook_pml(void (*joined)(const void *, uint32_t), void (*freed)(const void *))
{
    if (&mca_pml == NULL)
        return false;
    /* Touch the thread-local once here: an older C library takes the loader's lock at the first use by any thread,
     * which must not happen inside a wait. */
    *(volatile enum rsamsh_caller *)&of_thread.caller;
    WAITS(HOOK)
    if (!GROUPS_FIT)
        return false;
    on_joined = joined, on_freed = freed;
    HOOK(mca_pml, pml_add_comm)
    HOOK(mca_pml, pml_del_comm)
    return true;
}

void rsamsh_unhook_pml(void)
{
    if (&mca_pml == NULL)
        return;
    WAITS(UNHOOK)
    UNHOOK(mca_pml, pml_add_comm)
    UNHOOK(mca_pml, pml_del_comm)
}
