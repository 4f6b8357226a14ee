/* Functions that wrap OPAL's macros and inline functions, which Rust cannot call. They have the same signatures for
 * every series of Open MPI. */
#include "opal_config.h"

#if !(OPAL_MAJOR_VERSION == 4 && OPAL_MINOR_VERSION == 1) && \
    !(OPAL_MAJOR_VERSION == 5 && OPAL_MINOR_VERSION == 0) && \
    !(OPAL_MAJOR_VERSION == 6 && OPAL_MINOR_VERSION == 0)
#error "rsamsh supports Open MPI 4.1, 5.0 and 6.0; set OPENMPI_PREFIX to one of those"
#endif

#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/proc.h"

enum {
    RSAMSH_BTL_API_MAJOR = BTL_VERSION / 100,
    RSAMSH_BTL_API_MINOR = BTL_VERSION / 10 % 10,
#ifdef MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
    RSAMSH_FLAGS_REMOTE_COMPLETION = MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION,
#else
    RSAMSH_FLAGS_REMOTE_COMPLETION = 0,
#endif
#ifdef CONVERTOR_ACCELERATOR
    RSAMSH_CONVERTOR_ON_DEVICE = CONVERTOR_ACCELERATOR,
#else
    RSAMSH_CONVERTOR_ON_DEVICE = CONVERTOR_CUDA,
#endif
};

/* The sizes by which the plugin checks that the running Open MPI is laid out as the headers say. */
struct rsamsh_layout {
    /* The sizes of four OPAL classes. A debug build has a larger object, and 6.0 has another convertor than 5.0. */
    size_t object, descriptor, convertor, proc;
    /* The true_ub of opal_datatype_int4, which reads as 4 only if a datatype's bounds are where the headers say. The
     * size of the whole struct may differ harmlessly. */
    size_t int_end;
    bool is_since_5_0;
};
struct rsamsh_layout rsamsh_running_layout(void);
struct rsamsh_layout rsamsh_header_layout(void);

/* Whether btl_base_verbose is above 0. rsamsh_print_verbose writes a line to the stream that it controls. */
bool rsamsh_is_verbose(void);
void rsamsh_print_verbose(const char *line);

/* Registers a 64-bit MPI_T counter. `read` finds `context` in the `ctx` field of the variable that it is given. */
void rsamsh_register_counter(const char *name, const char *help, mca_base_get_value_fn_t read,
                             void *context);
void rsamsh_register_string(const mca_base_component_t *component, const char *name,
                            const char *help, char **storage);
int rsamsh_modex_send(const char *key, const void *data, size_t size);
/* Fetches what the process `name` published under `key`. On success the caller frees *data. */
int rsamsh_modex_receive(const char *key, uint64_t name, void **data, size_t *size);

/* Packs a process name into one number: the job id in the high 32 bits, and the rank in the low 32. */
uint64_t rsamsh_pack_name(opal_process_name_t name);
uint64_t rsamsh_proc_name(const opal_proc_t *proc);
opal_proc_t *rsamsh_proc_for_name(uint64_t name);
opal_proc_t *rsamsh_own_proc(void);
bool rsamsh_proc_is_on_node(const opal_proc_t *proc);
uint32_t rsamsh_ranks_on_node(void);
/* The number of processes in this job, or 0 if the launcher does not tell. */
uint32_t rsamsh_job_size(void);

/* Returns the highest exclusivity among the other BTLs that are open, whether or not they have started yet. */
unsigned rsamsh_top_exclusivity(void);
/* Whether the BTL component `name` is open. */
bool rsamsh_has_btl(const char *name);

/* Returns the text that tells ob1's error callback where an error arose, or null. */
char *rsamsh_error_place(void);

void rsamsh_construct_descriptor(mca_btl_base_descriptor_t *descriptor);
/* Passes `size` bytes to the receive callback that is registered for `tag`. Returns false if there is none. */
bool rsamsh_deliver(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    mca_btl_base_tag_t tag, const void *data, size_t size);
