/* Wrappers around the entries of components, which tell the profile of each call. They are installed only in a job that
 * is profiled, so others pay nothing. They are in C because each needs its return address, which names the MPI function. */
#include "coll.h"
#include "osc.h"
#include "part.h"

#include "ompi/mca/osc/osc.h"

/* Which part of an MPI call an entry is, as in the profile's `Kind`. RSAMSH_ENTRY_INDIRECT is the whole of a call that
 * reaches the component through another function of Open MPI's. */
enum rsamsh_entry {
    RSAMSH_ENTRY_RECEIVE,
    RSAMSH_ENTRY_SEND,
    RSAMSH_ENTRY_LAST,
    RSAMSH_ENTRY_TEST,
    RSAMSH_ENTRY_PERSIST,
    RSAMSH_ENTRY_INDIRECT,
};

/* The profile's `Repeats`, which describes the fields. */
struct rsamsh_repeats {
    uint32_t depth, left;
    uint64_t began;
    const void *caller;
    uint64_t *count;
};

struct rsamsh_profiler {
    /* These bracket each entry. `is_vain` says that a test has found nothing. */
    void (*enter)(const void *return_address, enum rsamsh_entry kind, const char *name);
    void (*leave)(bool is_vain);
    /* This takes the place of `leave` after a test, and says how the thread may repeat that. */
    struct rsamsh_repeats *(*leave_test)(const void *return_address, bool is_vain);
    void (*message)(ompi_communicator_t *communicator, int rank, size_t bytes);
    /* A send or a blocking receive is about to use a buffer that is not small. */
    void (*buffer)(size_t bytes);
    /* These bracket the making of a receive request. */
    void (*receiving)(size_t room);
    void (*posted)(ompi_request_t *request);
    /* A blocking receive has ended. */
    void (*received)(const ompi_status_public_t *status);
    /* Data that goes to the member `rank` of `group`, and data that is fetched from it. A null group names nobody. */
    void (*access)(const ompi_group_t *group, int rank, size_t sent, size_t fetched);
    /* A persistent request has been made. */
    void (*persisted)(ompi_request_t *request);
    /* MPI_Init is about to return, and MPI_Finalize has run the last of the program's own callbacks. */
    void (*initialized)(void);
    void (*finalizing)(bool is_spawned);
};

/* Sets the callbacks, which must last for good. Call it while MPI starts, before any of the functions below. */
void rsamsh_profile_begin(const struct rsamsh_profiler *profiler);
/* Wraps the PML's entries and those that complete requests, above all other wrappers, and restores them. */
void rsamsh_profile_messages(void);
void rsamsh_unprofile_messages(void);
/* Each wraps the entries of one of rsamsh's own modules or components. */
void rsamsh_profile_collectives(mca_coll_base_module_t *module);
void rsamsh_profile_window(ompi_osc_base_module_t *module);
void rsamsh_profile_osc(ompi_osc_base_component_t *component);
void rsamsh_profile_partitions(rsamsh_part_module_t *module);
