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

/* The collectives for which rsamsh's module has an entry. */
#define REPLACED(X)                                                                                               \
    X(allgather) X(allgatherv) X(allreduce) X(alltoall) X(alltoallv) X(barrier) X(bcast) X(gather) X(gatherv) \
    X(iallreduce) X(reduce) X(scatter) X(scatterv)

/* The function and the module of each REPLACED collective. This is a sixth of a communicator's whole table, so it is
 * cheaper to copy. */
#define ENTRY(name)                                 \
    mca_coll_base_module_##name##_fn_t coll_##name; \
    mca_coll_base_module_t *coll_##name##_module;
typedef struct {
    REPLACED(ENTRY)
} rsamsh_coll_table_t;

typedef struct {
    /* Frees the module's `state`, when the module is destroyed. */
    void (*drop_state)(void *state);
    /* Whether every rank of the communicator has rsamsh's coll component. All ranks that have it get the same
     * answer. */
    bool (*are_all_willing)(ompi_communicator_t *communicator);
} rsamsh_coll_callbacks_t;

typedef struct {
    mca_coll_base_module_t super;
    /* The communicator's collectives from before this module was enabled, to which it passes the calls that it
     * declines. */
    rsamsh_coll_table_t previous;
    /* Whether coll/han is enabled for the communicator, and rsamsh_coll_settle_han has yet to be called. */
    bool has_han;
    /* The cached answer of rsamsh_coll_is_on_all_ranks, or -1 before the first call. */
    int8_t is_on_all_ranks;
    /* How many reductions Open MPI has started on this communicator to agree on context ids. contexts.c derives their
     * tags from it. */
    uint32_t context_reductions;
    void *state;
    const rsamsh_coll_callbacks_t *callbacks;
} rsamsh_coll_module_t;

/* Creates a module that has only its functions to enable and disable it. The caller fills in the collectives. */
rsamsh_coll_module_t *rsamsh_coll_module(void *state, const rsamsh_coll_callbacks_t *callbacks);
/* Whether every rank of the communicator has a module of rsamsh's. */
bool rsamsh_coll_is_on_all_ranks(rsamsh_coll_module_t *module, ompi_communicator_t *communicator);
/* Replaces coll/han in `previous` by the modules below it, since coll/han misplaces the blocks of gathers and scatters.
 * If some rank lacks rsamsh's module, it removes this module from the communicator instead, since coll/han rewrites the
 * communicator's table as if nothing stood above it. */
void rsamsh_coll_settle_han(rsamsh_coll_module_t *module, ompi_communicator_t *communicator);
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
/* Works like MPI_Sendrecv on bytes, with a tag that only collectives use. Either rank may be MPI_PROC_NULL. A message
 * of another length than `buffer_len` gives MPI_ERR_TRUNCATE. */
int rsamsh_exchange(ompi_communicator_t *communicator, int to, const void *data, size_t len, int from, void *buffer,
                    size_t buffer_len);
#endif
