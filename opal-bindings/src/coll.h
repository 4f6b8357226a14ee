/* What a coll component needs of libmpi. As in pml.c, the references are weak. */
#ifndef RSAMSH_COLL_H
#define RSAMSH_COLL_H
#include "libmpi.h"

#include "ompi/mca/coll/coll.h"

enum {
    RSAMSH_COLL_API_MAJOR = OPAL_MAJOR_VERSION >= 6 ? 3 : 2,
    RSAMSH_COLL_API_MINOR = OPAL_MAJOR_VERSION == 5 ? 4 : 0,
};

#define REPLACED(X)                                                                                               \
    X(allgather) X(allgatherv) X(allreduce) X(alltoall) X(alltoallv) X(barrier) X(bcast) X(gather) X(gatherv) \
    X(iallreduce) X(reduce) X(scatter) X(scatterv)

/* Those entries of a communicator's table, which are a sixth of it. */
#define ENTRY(name)                                 \
    mca_coll_base_module_##name##_fn_t coll_##name; \
    mca_coll_base_module_t *coll_##name##_module;
typedef struct {
    REPLACED(ENTRY)
} rsamsh_coll_table_t;

typedef struct {
    /* Called at a module's end. */
    void (*drop_state)(void *state);
    /* Whether every rank of a communicator has the component. All that have it find the same. */
    bool (*are_all_willing)(ompi_communicator_t *communicator);
} rsamsh_coll_callbacks_t;

typedef struct {
    mca_coll_base_module_t super;
    /* What the communicator had before it was enabled. */
    rsamsh_coll_table_t previous;
    /* coll/han is in that table, and rsamsh_coll_settle_han has yet to be called. */
    bool has_han;
    /* The answer of rsamsh_coll_is_on_all_ranks, or -1 before it is first asked. */
    int8_t is_on_all_ranks;
    /* How many reductions Open MPI has started here to agree on new communicators' contexts. */
    uint32_t context_reductions;
    void *state;
    const rsamsh_coll_callbacks_t *callbacks;
} rsamsh_coll_module_t;

/* One with no functions but those that enable and disable it. */
rsamsh_coll_module_t *rsamsh_coll_module(void *state, const rsamsh_coll_callbacks_t *callbacks);
/* Whether every rank of the communicator has such a module. */
bool rsamsh_coll_is_on_all_ranks(rsamsh_coll_module_t *module, ompi_communicator_t *communicator);
/* Puts the modules below coll/han in its place in the table `previous`. If some rank lacks this module, it takes that out
 * of the communicator's table instead, since coll/han rewrites that table as if nothing stood above it. */
void rsamsh_coll_settle_han(rsamsh_coll_module_t *module, ompi_communicator_t *communicator);
bool rsamsh_coll_fits(void);
/* Whether the user has chosen algorithms of coll/tuned. */
bool rsamsh_has_tuned_rules(void);
bool rsamsh_is_intercommunicator(const ompi_communicator_t *communicator);
ompi_datatype_t *rsamsh_byte(void);

/* The caches and sockets of this process, as the launcher describes them, or null. The caller frees it. */
char *rsamsh_locality(void);

rsamsh_coll_table_t rsamsh_collectives_of(const ompi_communicator_t *communicator);
/* As MPI_Sendrecv of bytes, with a tag that only collectives use. */
int rsamsh_exchange(ompi_communicator_t *communicator, int to, const void *data, size_t len, int from, void *buffer,
                    size_t buffer_len);
#endif
