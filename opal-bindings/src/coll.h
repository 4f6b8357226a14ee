/* What a coll component needs of libmpi. As in pml.c, the references are weak. */
#include "libmpi.h"

#include "ompi/mca/coll/coll.h"

enum {
    RSAMSH_COLL_API_MAJOR = OPAL_MAJOR_VERSION >= 6 ? 3 : 2,
    RSAMSH_COLL_API_MINOR = OPAL_MAJOR_VERSION == 5 ? 4 : 0,
};

#define REPLACED(X)                                                                                               \
    X(allgather) X(allgatherv) X(allreduce) X(alltoall) X(alltoallv) X(barrier) X(bcast) X(gather) X(gatherv) \
    X(reduce) X(scatter) X(scatterv)

/* Those entries of a communicator's table, which are a sixth of it. */
#define ENTRY(name)                                 \
    mca_coll_base_module_##name##_fn_t coll_##name; \
    mca_coll_base_module_t *coll_##name##_module;
typedef struct {
    REPLACED(ENTRY)
} rsamsh_coll_table_t;

typedef struct {
    mca_coll_base_module_t super;
    /* What the communicator had before it was enabled. */
    rsamsh_coll_table_t previous;
    /* coll/han is in that table, and rsamsh_coll_settle_han has yet to be called. */
    bool has_han;
    void *state;
    void (*drop_state)(void *state);
} rsamsh_coll_module_t;

/* One with no functions but those that enable and disable it. It drops its state at its end. */
rsamsh_coll_module_t *rsamsh_coll_module(void *state, void (*drop_state)(void *state));
/* Puts the modules below coll/han in its place in the table `previous`. If that is not to be, it takes this module out
 * of the communicator's table instead, since coll/han rewrites that table as if nothing stood above it. */
void rsamsh_coll_settle_han(rsamsh_coll_module_t *module, ompi_communicator_t *communicator, bool is_skipped);
bool rsamsh_coll_fits(void);
/* Whether the user has chosen algorithms of coll/tuned. */
bool rsamsh_has_tuned_rules(void);
bool rsamsh_is_intercommunicator(const ompi_communicator_t *communicator);
ompi_datatype_t *rsamsh_byte(void);

/* The caches and sockets of this process, as the launcher describes them, or null. The caller frees it. */
char *rsamsh_locality(void);

rsamsh_coll_table_t rsamsh_collectives_of(const ompi_communicator_t *communicator);
/* As MPI_Sendrecv of bytes, with a tag that only collectives use. */
int rsamsh_exchange(ompi_communicator_t *communicator, int to, const void *data, size_t len, int from, void *room,
                    size_t room_len);
