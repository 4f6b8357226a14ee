/* Wraps the entries of components for the profile. See profile.h. */
#include "profile.h"

#include "hooks.h"
#include "ompi/mca/hook/base/base.h"
#include "ompi/op/op.h"
#include "wrappers.h"

/* These symbols of libmpi are weak, since a program may load OPAL without libmpi. */
#pragma weak PMPI_Comm_create_keyval
#pragma weak PMPI_Comm_free_keyval
#pragma weak PMPI_Comm_set_attr
#pragma weak mca_pml
#pragma weak ompi_hook_base_register_callbacks
#pragma weak ompi_mpi_comm_null
#pragma weak ompi_mpi_comm_parent
#pragma weak ompi_mpi_comm_self
#pragma weak ompi_mpi_op_no_op
#pragma weak ompi_request_functions

static struct rsamsh_profiler to;

/* A shorter buffer cannot make a call long enough to need timing. */
enum { SMALL_BYTES = 16 << 10 };

typedef ompi_datatype_t *type_t;
typedef ompi_request_t **requests_t;
typedef ompi_status_public_t *status_t;

#define BYTES(count, type) ((size_t)(count) * (type)->super.size)

static _Thread_local struct rsamsh_repeats *repeats;

/* Begins a test from `caller` without calling the profile, and returns the thread's repeats. Returns null if it may not. */
static inline struct rsamsh_repeats *begin_repeat(const void *caller)
{
    struct rsamsh_repeats *own = repeats;
    if (!own || own->caller != caller || own->left == 0 || own->depth > 0)
        return NULL;
    own->left--, own->depth = 1, ++*own->count;
    return own;
}

/* Defines the wrapper of `entry`. It passes the call straight on unless it `is_seen`. It runs `before` first, and `after`
 * if the call has succeeded, which may set `is_vain`. */
#define WRAP(entry, kind, parameters, arguments, is_seen, before, after)         \
    static int(*inner_##entry) parameters;                                       \
    static int outer_##entry parameters                                          \
    {                                                                            \
        if (!(is_seen))                                                          \
            return inner_##entry arguments;                                      \
        const void *caller = __builtin_return_address(0);                        \
        bool is_test = RSAMSH_ENTRY_##kind == RSAMSH_ENTRY_TEST;                 \
        bool is_vain = false;                                                    \
        struct rsamsh_repeats *repeat = is_test ? begin_repeat(caller) : NULL;   \
        if (!repeat)                                                             \
            to.enter(caller, RSAMSH_ENTRY_##kind, #entry);                       \
        before;                                                                  \
        int error = inner_##entry arguments;                                     \
        if (error == OMPI_SUCCESS) {                                             \
            after;                                                               \
        }                                                                        \
        if (repeat && !repeat->began)                                            \
            repeat->depth = 0;                                                   \
        else if (is_test)                                                        \
            repeats = to.leave_test(caller, is_vain);                            \
        else                                                                     \
            to.leave(is_vain);                                                   \
        return error;                                                            \
    }
#define PLAIN(entry, kind, parameters, arguments, after) WRAP(entry, kind, parameters, arguments, true, , after)

#define SPREAD(...) __VA_ARGS__

/* The messages of rsamsh's own collectives and partitions are no calls, and the deputy may send them. */
#define IS_CALL (tag > RSAMSH_FIRST_TAG)
#define SEND const void *a, size_t n, type_t t, int rank, int tag, mca_pml_base_send_mode_t mode, MPI_Comm c
#define SEND_ a, n, t, rank, tag, mode, c
/* The length is taken first, since the datatype may be gone afterwards. Bookkeeping comes after a send, when the rank would
 * often only wait. */
#define BUFFERED size_t bytes = BYTES(n, t); if (bytes >= SMALL_BYTES) to.buffer(bytes)
#define SENT to.message(c, rank, bytes)
WRAP(pml_send, SEND, (SEND), (SEND_), IS_CALL, BUFFERED, SENT)
WRAP(pml_isend, SEND, (SEND, requests_t r), (SEND_, r), IS_CALL, BUFFERED, SENT)
WRAP(pml_isend_init, PERSIST, (SEND, requests_t r), (SEND_, r), IS_CALL, BUFFERED, SENT; to.persisted(*r))

#define RECEIVE void *a, size_t n, type_t t, int rank, int tag, MPI_Comm c
#define RECEIVE_ a, n, t, rank, tag, c
#define RECEIVING to.receiving(BYTES(n, t))
/* A blocking receive needs a status even if the program wants none, since that tells the length. */
#define WITH_STATUS ompi_status_public_t own; s = s ? s : &own; BUFFERED
WRAP(pml_recv, LAST, (RECEIVE, status_t s), (RECEIVE_, s), IS_CALL, WITH_STATUS, to.received(s))
WRAP(pml_irecv, RECEIVE, (RECEIVE, requests_t r), (RECEIVE_, r), IS_CALL, RECEIVING, to.posted(*r))
WRAP(pml_irecv_init, PERSIST, (RECEIVE, requests_t r), (RECEIVE_, r), IS_CALL, RECEIVING, to.persisted(*r))
WRAP(pml_mrecv, LAST, (void *a, size_t n, type_t t, MPI_Message *m, status_t s), (a, n, t, m, s), true, WITH_STATUS,
     to.received(s))
WRAP(pml_imrecv, RECEIVE, (void *a, size_t n, type_t t, MPI_Message *m, requests_t r), (a, n, t, m, r), true,
     RECEIVING, to.posted(*r))
PLAIN(pml_probe, LAST, (int a, int b, MPI_Comm c, status_t s), (a, b, c, s), )
PLAIN(pml_mprobe, LAST, (int a, int b, MPI_Comm c, MPI_Message *m, status_t s), (a, b, c, m, s), )
PLAIN(pml_iprobe, TEST, (int a, int b, MPI_Comm c, int *f, status_t s), (a, b, c, f, s), is_vain = !*f)
PLAIN(pml_improbe, TEST, (int a, int b, MPI_Comm c, int *f, MPI_Message *m, status_t s), (a, b, c, f, m, s), is_vain = !*f)
#define MESSAGES(X)                                                                                                 \
    X(mca_pml, pml_send) X(mca_pml, pml_isend) X(mca_pml, pml_isend_init) X(mca_pml, pml_recv) X(mca_pml, pml_irecv) \
    X(mca_pml, pml_irecv_init) X(mca_pml, pml_mrecv) X(mca_pml, pml_imrecv) X(mca_pml, pml_probe)                    \
    X(mca_pml, pml_mprobe) X(mca_pml, pml_iprobe) X(mca_pml, pml_improbe)

/* Each row of the tables below gives an entry's table, and then the arguments of PLAIN. */
#define DEFINE(table, ...) PLAIN(__VA_ARGS__)

#define COMPLETIONS(X, T)                                                                                             \
    X(T, req_wait, LAST, (requests_t r, status_t s), (r, s), )                                                        \
    X(T, req_wait_all, LAST, (size_t n, requests_t r, status_t s), (n, r, s), )                                       \
    X(T, req_wait_any, LAST, (size_t n, requests_t r, int *i, status_t s), (n, r, i, s), )                            \
    X(T, req_wait_some, LAST, (size_t n, requests_t r, int *f, int *i, status_t s), (n, r, f, i, s), )                \
    X(T, req_test, TEST, (requests_t r, int *f, status_t s), (r, f, s), is_vain = !*f)                                \
    X(T, req_test_all, TEST, (size_t n, requests_t r, int *f, status_t s), (n, r, f, s), is_vain = !*f)               \
    X(T, req_test_any, TEST, (size_t n, requests_t r, int *i, int *f, status_t s), (n, r, i, f, s), is_vain = !*f)    \
    X(T, req_test_some, TEST, (size_t n, requests_t r, int *f, int *i, status_t s), (n, r, f, i, s), is_vain = !*f)
COMPLETIONS(DEFINE, )

void rsamsh_profile_messages(void)
{
    MESSAGES(HOOK)
    COMPLETIONS(HOOK, ompi_request_functions)
}

void rsamsh_unprofile_messages(void)
{
    MESSAGES(UNHOOK)
    COMPLETIONS(UNHOOK, ompi_request_functions)
}

/* The parameters that describe one buffer, and the target of a one-sided call. A name with `_` gives the arguments. */
#define BUFFER(x, qualifier) qualifier void *x, rsamsh_count_t x##_n, type_t x##_t
#define BUFFER_(x) x, x##_n, x##_t
#define TARGET int rank, ptrdiff_t at, rsamsh_count_t n, type_t t
#define TARGET_ rank, at, n, t
#define ACCESS(sent, fetched) to.access(w->w_group, rank, sent, fetched)
#define UPDATE(bytes) ACCESS(o == MPI_NO_OP ? 0 : (bytes), bytes)
#define BOTH_FORMS(X, T, name, parameters, arguments, note)                        \
    X(T, osc_##name, LAST, (SPREAD parameters, MPI_Win w), (SPREAD arguments, w), note) \
    X(T, osc_r##name, LAST, (SPREAD parameters, MPI_Win w, requests_t r), (SPREAD arguments, w, r), note)

#define ACCESSES(X, T)                                                                                                \
    BOTH_FORMS(X, T, put, (BUFFER(a, const), TARGET), (BUFFER_(a), TARGET_), ACCESS(BYTES(n, t), 0))                  \
    BOTH_FORMS(X, T, get, (BUFFER(a, ), TARGET), (BUFFER_(a), TARGET_), ACCESS(0, BYTES(n, t)))                       \
    BOTH_FORMS(X, T, accumulate, (BUFFER(a, const), TARGET, MPI_Op o), (BUFFER_(a), TARGET_, o),                      \
               ACCESS(BYTES(n, t), 0))                                                                                \
    BOTH_FORMS(X, T, get_accumulate, (BUFFER(a, const), BUFFER(b, ), TARGET, MPI_Op o),                               \
               (BUFFER_(a), BUFFER_(b), TARGET_, o), UPDATE(BYTES(n, t)))                                             \
    X(T, osc_fetch_and_op, LAST, (const void *a, void *b, type_t t, int rank, ptrdiff_t at, MPI_Op o, MPI_Win w),     \
      (a, b, t, rank, at, o, w), UPDATE(BYTES(1, t)))                                                                 \
    X(T, osc_compare_and_swap, LAST,                                                                                  \
      (const void *a, const void *b, void *c, type_t t, int rank, ptrdiff_t at, MPI_Win w), (a, b, c, t, rank, at, w), \
      ACCESS(BYTES(1, t), BYTES(1, t)))
/* These note their bytes first, so that a long one is timed. */
#define DEFINE_ACCESS(table, entry, kind, parameters, arguments, note) WRAP(entry, kind, parameters, arguments, true, note, )
ACCESSES(DEFINE_ACCESS, )

#define WINDOWS(X, T)                                                                                                 \
    X(T, osc_fence, LAST, (int a, MPI_Win w), (a, w), )                                                               \
    X(T, osc_start, LAST, (MPI_Group g, int a, MPI_Win w), (g, a, w), )                                               \
    X(T, osc_post, LAST, (MPI_Group g, int a, MPI_Win w), (g, a, w), )                                                \
    X(T, osc_complete, LAST, (MPI_Win w), (w), )                                                                      \
    X(T, osc_wait, LAST, (MPI_Win w), (w), )                                                                          \
    X(T, osc_test, TEST, (MPI_Win w, int *f), (w, f), is_vain = !*f)                                                  \
    X(T, osc_lock, LAST, (int a, int b, int c, MPI_Win w), (a, b, c, w), )                                            \
    X(T, osc_unlock, LAST, (int a, MPI_Win w), (a, w), )                                                              \
    X(T, osc_lock_all, LAST, (int a, MPI_Win w), (a, w), )                                                            \
    X(T, osc_unlock_all, LAST, (MPI_Win w), (w), )                                                                    \
    X(T, osc_sync, TEST, (MPI_Win w), (w), )                                                                          \
    X(T, osc_flush, TEST, (int a, MPI_Win w), (a, w), )                                                               \
    X(T, osc_flush_all, TEST, (MPI_Win w), (w), )                                                                     \
    X(T, osc_flush_local, TEST, (int a, MPI_Win w), (a, w), )                                                         \
    X(T, osc_flush_local_all, TEST, (MPI_Win w), (w), )                                                               \
    X(T, osc_free, INDIRECT, (MPI_Win w), (w), )
WINDOWS(DEFINE, )

void rsamsh_profile_window(ompi_osc_base_module_t *module)
{
    ACCESSES(HOOK, *module)
    WINDOWS(HOOK, *module)
}

PLAIN(osc_select, INDIRECT,
      (MPI_Win w, void **a, size_t n, rsamsh_unit_t u, MPI_Comm c, opal_info_t *i, int flavor, int *model),
      (w, a, n, u, c, i, flavor, model), )

void rsamsh_profile_osc(ompi_osc_base_component_t *component)
{
    HOOK(*component, osc_select)
}

#define PARTITIONED(X, T, entry, note)                                                                                \
    X(T, entry, PERSIST, (void *a, size_t parts, size_t n, type_t t, int rank, int tag, MPI_Comm c, void *i, requests_t r), \
      (a, parts, n, t, rank, tag, c, i, r), if (rank != MPI_PROC_NULL) note; to.persisted(*r))
#define PARTITIONS(X, T)                                                                         \
    PARTITIONED(X, T, part_psend_init, to.message(c, rank, BYTES(parts * n, t)))                 \
    PARTITIONED(X, T, part_precv_init, to.access(NULL, 0, 0, BYTES(parts * n, t)))               \
    X(T, part_pready, LAST, (size_t a, size_t b, MPI_Request r), (a, b, r), )                    \
    X(T, part_parrived, TEST, (size_t a, size_t b, int *f, MPI_Request r), (a, b, f, r), is_vain = !*f)
PARTITIONS(DEFINE, )

void rsamsh_profile_partitions(rsamsh_part_module_t *module)
{
    PARTITIONS(HOOK, *module)
}

/* The coll notes the bytes of a collective itself, so a row gives only the name, the parameters and the arguments. */
#define PER_RANK(x, qualifier, starts, type) qualifier void *x, rsamsh_per_rank_t x##_n, starts x##_at, type x##_t
#define UNEVEN(x, qualifier) PER_RANK(x, qualifier, rsamsh_starts_t, type_t)
#define TYPED(x, qualifier, starts) PER_RANK(x, qualifier, starts, type_t const *)
#define PER_RANK_(x) x, x##_n, x##_at, x##_t
#define REDUCTION const void *a, void *b, rsamsh_count_t n, type_t t, MPI_Op o,
#define REDUCTION_ a, b, n, t, o,
#define EXCHANGES(X, prefix, starts)                                                                                  \
    X(prefix##allgather, (BUFFER(a, const), BUFFER(b, ), ), (BUFFER_(a), BUFFER_(b), ))                               \
    X(prefix##allgatherv, (BUFFER(a, const), UNEVEN(b, ), ), (BUFFER_(a), PER_RANK_(b), ))                            \
    X(prefix##alltoall, (BUFFER(a, const), BUFFER(b, ), ), (BUFFER_(a), BUFFER_(b), ))                                \
    X(prefix##alltoallv, (UNEVEN(a, const), UNEVEN(b, ), ), (PER_RANK_(a), PER_RANK_(b), ))                           \
    X(prefix##alltoallw, (TYPED(a, const, starts), TYPED(b, , starts), ), (PER_RANK_(a), PER_RANK_(b), ))
#define COLLECTIVES(X)                                                                                                \
    X(barrier, (), ())                                                                                                \
    X(bcast, (BUFFER(a, ), int root, ), (BUFFER_(a), root, ))                                                         \
    X(reduce, (REDUCTION int root, ), (REDUCTION_ root, ))                                                            \
    X(allreduce, (REDUCTION), (REDUCTION_))                                                                           \
    X(scan, (REDUCTION), (REDUCTION_))                                                                                \
    X(exscan, (REDUCTION), (REDUCTION_))                                                                              \
    X(reduce_scatter_block, (REDUCTION), (REDUCTION_))                                                                \
    X(reduce_scatter, (const void *a, void *b, rsamsh_per_rank_t n, type_t t, MPI_Op o, ), (REDUCTION_))              \
    X(gather, (BUFFER(a, const), BUFFER(b, ), int root, ), (BUFFER_(a), BUFFER_(b), root, ))                          \
    X(scatter, (BUFFER(a, const), BUFFER(b, ), int root, ), (BUFFER_(a), BUFFER_(b), root, ))                         \
    X(gatherv, (BUFFER(a, const), UNEVEN(b, ), int root, ), (BUFFER_(a), PER_RANK_(b), root, ))                       \
    X(scatterv, (UNEVEN(a, const), BUFFER(b, ), int root, ), (PER_RANK_(a), BUFFER_(b), root, ))                      \
    EXCHANGES(X, , rsamsh_starts_t) EXCHANGES(X, neighbor_, rsamsh_offsets_t)

#define COLLECTIVE(name, parameters, arguments)                                                                       \
    PLAIN(coll_##name, LAST, (SPREAD parameters MPI_Comm c, mca_coll_base_module_t *m), (SPREAD arguments c, m), )    \
    WRAP(coll_i##name, LAST, (SPREAD parameters MPI_Comm c, requests_t r, mca_coll_base_module_t *m),                 \
         (SPREAD arguments c, r, m), true, rsamsh_current_call()->origin = __builtin_return_address(0), )             \
    PLAIN(coll_##name##_init, PERSIST, (SPREAD parameters MPI_Comm c, MPI_Info i, requests_t r, mca_coll_base_module_t *m), \
          (SPREAD arguments c, i, r, m), to.persisted(*r))
COLLECTIVES(COLLECTIVE)

void rsamsh_profile_collectives(mca_coll_base_module_t *module)
{
#define HOOK_COLLECTIVE(name) HOOK(*module, coll_##name)
    REPLACED(HOOK_COLLECTIVE)
}

static int copy_nothing(MPI_Comm communicator, int key, void *state, void *value, void *copy, int *is_copied)
{
    (void)communicator, (void)key, (void)state, (void)value, (void)copy;
    *is_copied = 0;
    return MPI_SUCCESS;
}

static int on_finalize(MPI_Comm communicator, int key, void *value, void *state)
{
    (void)communicator, (void)key, (void)value, (void)state;
    to.finalizing(ompi_mpi_comm_parent != MPI_COMM_NULL);
    return MPI_SUCCESS;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the newest first. So this one goes last, after any by which
 * the program tells other ranks to finalize too. */
static void on_init(int count, char **arguments, int requested, int *provided)
{
    (void)count, (void)arguments, (void)requested, (void)provided;
    int key;
    if (PMPI_Comm_create_keyval(copy_nothing, on_finalize, &key, NULL) == MPI_SUCCESS) {
        PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        PMPI_Comm_free_keyval(&key);
    }
    to.initialized();
}

void rsamsh_profile_begin(const struct rsamsh_profiler *profiler)
{
    static ompi_hook_base_component_t hook = {.hookm_mpi_init_bottom = on_init};
    to = *profiler;
    ompi_hook_base_register_callbacks(&hook);
}
