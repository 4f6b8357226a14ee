/* How rsamsh's PML takes part in Open MPI's selection of a PML, and what it learns of the winner. The references to
 * libmpi are weak, since a program may load OPAL without it. */
#include <stdbool.h>

/* Adds rsamsh and the PMLs that it works above to the list that the framework tries, which holds only a few names. */
void rsamsh_pml_enlist(void);
/* If rsamsh's is the only PML component, loads all others, as a job without the parameter `pml` would have. Call it
 * from pmlm_init, and the selection goes on with them. */
void rsamsh_load_other_pmls(void);

/* The PML that Open MPI has selected. */
enum rsamsh_inner {
    RSAMSH_OB1,
    RSAMSH_UCX,
    /* pml/cm with mtl/ofi. */
    RSAMSH_OFI,
    RSAMSH_UNTRIED,
};
enum rsamsh_inner rsamsh_inner_pml(void);

/* Returns the address of the value of the MCA parameter `name`, or null if there is none. */
const void *rsamsh_parameter(const char *name);

/* Whether Open MPI's own support for buffers on a GPU is on. */
bool rsamsh_supports_gpus(void);
/* Whether a library with its own transports may do collectives, which is true of HCOLL and UCC. */
bool rsamsh_has_offloaded_collectives(void);

/* The reasons for which rsamsh must not take over from the selected PML. The last two do not rule out rsamsh's osc
 * component. */
enum rsamsh_obstacle {
    RSAMSH_NO_OBSTACLE,
    RSAMSH_UNTRIED_PML,
    RSAMSH_FEW_TAGS,
    RSAMSH_OTHER_LAYOUT,
    RSAMSH_OBSERVER,
    RSAMSH_DIRECT_CALL,
    RSAMSH_FAULT_TOLERANCE,
};
enum rsamsh_obstacle rsamsh_pml_obstacle(void);

/* How many tags from RSAMSH_FIRST_TAG downwards the selected PML can carry, up to RSAMSH_TAGS. */
int rsamsh_tag_count(void);

/* Ends the job, as MPI_Abort does. */
void rsamsh_end_job(void);
