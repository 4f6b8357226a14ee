/* What a coll component needs of libmpi. As in pml.c, the references are weak. */
#include "libmpi.h"

#include "ompi/mca/coll/coll.h"

enum {
    RSAMSH_COLL_API_MAJOR = OPAL_MAJOR_VERSION >= 6 ? 3 : 2,
    RSAMSH_COLL_API_MINOR = OPAL_MAJOR_VERSION == 5 ? 4 : 0,
};

typedef struct {
    mca_coll_base_module_t super;
    /* What the communicator had before it was enabled. */
    mca_coll_base_comm_coll_t previous;
    void *state;
    void (*drop_state)(void *state);
} rsamsh_coll_module_t;

/* One with no functions but those that enable and disable it. It drops its state at its end. */
rsamsh_coll_module_t *rsamsh_coll_module(void *state, void (*drop_state)(void *state));
bool rsamsh_coll_fits(void);
/* Whether the user has chosen algorithms of coll/tuned. */
bool rsamsh_has_tuned_rules(void);
bool rsamsh_is_intercommunicator(const ompi_communicator_t *communicator);
ompi_datatype_t *rsamsh_byte(void);

/* The caches and sockets of this process, as the launcher describes them, or null. The caller frees it. */
char *rsamsh_locality(void);

/* This is collective. The ranks that are leaders get a communicator of them all, and the others null. */
int rsamsh_split_leaders(ompi_communicator_t *communicator, bool is_leader, ompi_communicator_t **leaders);
const mca_coll_base_comm_coll_t *rsamsh_collectives_of(const ompi_communicator_t *communicator);
void rsamsh_free_leaders(ompi_communicator_t *leaders);
