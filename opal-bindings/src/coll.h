/* What rsamsh's coll component needs of libmpi. The references to libmpi are weak, since a program may load OPAL
 * without it. */
#ifndef RSAMSH_COLL_H
#define RSAMSH_COLL_H
#include "libmpi.h"

#include "ompi/mca/coll/coll.h"

enum {
    RSAMSH_COLL_API_MAJOR = OPAL_MAJOR_VERSION >= 6 ? 3 : 2,
    RSAMSH_COLL_API_MINOR = OPAL_MAJOR_VERSION == 5 ? 4 : 0,
};

/* The collectives for which rsamsh's module has an entry: each of MPI's, in its three forms. */
#define FORMS(X, name) X(name) X(i##name) X(name##_init)
#define REPLACED(X)                                                                                                   \
    FORMS(X, allgather) FORMS(X, allgatherv) FORMS(X, allreduce) FORMS(X, alltoall) FORMS(X, alltoallv)               \
    FORMS(X, alltoallw) FORMS(X, barrier) FORMS(X, bcast) FORMS(X, exscan) FORMS(X, gather) FORMS(X, gatherv)         \
    FORMS(X, reduce) FORMS(X, reduce_scatter) FORMS(X, reduce_scatter_block) FORMS(X, scan) FORMS(X, scatter)         \
    FORMS(X, scatterv) FORMS(X, neighbor_allgather) FORMS(X, neighbor_allgatherv) FORMS(X, neighbor_alltoall)         \
    FORMS(X, neighbor_alltoallv) FORMS(X, neighbor_alltoallw)

/* Four neighbourhood collectives have the types of their namesakes, and no names of their own for them. */
#define TYPE(name) mca_coll_base_module_##name##_fn_t
#define NAME_TYPES(name)                          \
    typedef TYPE(name) TYPE(neighbor_##name);     \
    typedef TYPE(i##name) TYPE(ineighbor_##name); \
    typedef TYPE(name##_init) TYPE(neighbor_##name##_init);
NAME_TYPES(allgather) NAME_TYPES(allgatherv) NAME_TYPES(alltoall) NAME_TYPES(alltoallv)

/* The function and the module of each REPLACED collective. */
#define ENTRY(name)         \
    TYPE(name) coll_##name; \
    mca_coll_base_module_t *coll_##name##_module;
typedef struct {
    REPLACED(ENTRY)
} rsamsh_coll_table_t;

typedef struct {
    /* Frees the module's `state`, when the module is destroyed. */
    void (*drop_state)(void *state);
    /* The entries for a program's MPI_Iallreduce, and for the reductions by which Open MPI agrees on a context id. */
    mca_coll_base_module_iallreduce_fn_t iallreduce, reduce_context;
} rsamsh_coll_callbacks_t;

typedef struct {
    mca_coll_base_module_t super;
    /* The communicator's collectives from before this module was enabled, to which it passes the calls that it
     * declines. The communicator's list of enabled modules keeps those alive. */
    rsamsh_coll_table_t previous;
    void *state;
    const rsamsh_coll_callbacks_t *callbacks;
} rsamsh_coll_module_t;

/* Creates a module that has only its functions to enable and disable it. The caller fills in the collectives. */
rsamsh_coll_module_t *rsamsh_coll_module(void *state, const rsamsh_coll_callbacks_t *callbacks);
/* Replaces coll/han in `previous` by the modules below it, since coll/han misplaces the blocks of gathers and scatters.
 * If some rank lacks rsamsh's module, it removes this module from the communicator instead, since coll/han rewrites the
 * communicator's table as if nothing stood above it. */
void rsamsh_coll_settle_han(rsamsh_coll_module_t *module, ompi_communicator_t *communicator, bool is_on_all_ranks);
/* Whether the running libmpi's coll modules have the size that the headers say. */
bool rsamsh_coll_fits(void);
/* Whether coll_tuned_use_dynamic_rules is set, which means that the user has chosen algorithms of coll/tuned. */
bool rsamsh_has_tuned_rules(void);
bool rsamsh_is_intercommunicator(const ompi_communicator_t *communicator);
ompi_datatype_t *rsamsh_byte(void);

/* Returns the launcher's description of this process's sockets and caches, or null. The caller frees it. */
char *rsamsh_locality(void);

/* Copies the REPLACED entries out of the communicator's current table, without taking references. */
rsamsh_coll_table_t rsamsh_collectives_of(const ompi_communicator_t *communicator);

/* The launcher's number for this process's host, or 0 if it gives none. */
uint32_t rsamsh_host_number(void);

int rsamsh_rank_in(const ompi_communicator_t *communicator);
ompi_communicator_t *rsamsh_null_communicator(void);

/* The two directions of a topology's edges. */
enum rsamsh_edges { RSAMSH_SOURCES, RSAMSH_DESTINATIONS };
bool rsamsh_is_grid(const ompi_communicator_t *communicator);
int rsamsh_degree(const ompi_communicator_t *communicator, enum rsamsh_edges edges);
/* The rank at the other end of edge number `at`, or MPI_PROC_NULL at the border of a grid. */
int rsamsh_neighbour(ompi_communicator_t *communicator, enum rsamsh_edges edges, int at);

/* The tags from here downwards, as far as -2^30, lie in libnbc's range, which needs none where rsamsh takes its calls.
 * A PML with short tags leaves fewer: see rsamsh_tag_count. */
enum {
    RSAMSH_FIRST_TAG = -(1 << 20),
    RSAMSH_TAGS = 3 << 28,
};
/* Start a send and a receive in the selected PML. */
int rsamsh_start_send(const void *data, size_t count, ompi_datatype_t *datatype, int rank, int tag,
                      ompi_communicator_t *communicator, ompi_request_t **request);
int rsamsh_start_receive(void *buffer, size_t count, ompi_datatype_t *datatype, int rank, int tag,
                         ompi_communicator_t *communicator, ompi_request_t **request);
#endif
