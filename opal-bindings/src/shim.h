/* Functions in place of Open MPI's macros and inlines, the same on every series. */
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

/* What shows whether the running Open MPI is laid out as the headers say. */
struct rsamsh_layout {
    /* The sizes of classes. The convertor's tells 6.0 from 5.0. */
    size_t object, descriptor, convertor, proc;
    /* Where a four-byte integer ends. Of a datatype only the bounds are read, and its size may differ. */
    size_t int_end;
    bool is_since_5_0;
};
struct rsamsh_layout rsamsh_running_layout(void);
struct rsamsh_layout rsamsh_header_layout(void);

/* Whether btl_base_verbose is above 0, and a line for its stream. */
bool rsamsh_is_verbose(void);
void rsamsh_print_verbose(const char *line);

/* An MPI_T variable of 64 bits that only grows. `read` finds `context` in the variable. */
void rsamsh_register_counter(const char *name, const char *help, mca_base_get_value_fn_t read,
                             void *context);
void rsamsh_register_string(const mca_base_component_t *component, const char *name,
                            const char *help, char **storage);
int rsamsh_modex_send(const char *key, const void *data, size_t size);
/* The caller frees *data. */
int rsamsh_modex_receive(const char *key, uint64_t name, void **data, size_t *size);

/* A process name as one number: the job above the rank. */
uint64_t rsamsh_pack_name(opal_process_name_t name);
uint64_t rsamsh_proc_name(const opal_proc_t *proc);
opal_proc_t *rsamsh_proc_for_name(uint64_t name);
opal_proc_t *rsamsh_own_proc(void);
bool rsamsh_proc_is_on_node(const opal_proc_t *proc);
uint32_t rsamsh_ranks_on_node(void);
bool rsamsh_job_is_on_one_node(void);

/* The highest exclusivity among the other BTLs that are open, whether or not they have started yet. */
unsigned rsamsh_top_exclusivity(void);
/* Whether Open MPI's own BTL for shared memory is among them. */
bool rsamsh_has_stock_btl(void);

/* What to give an error callback as the place of the error. */
char *rsamsh_error_place(void);

void rsamsh_construct_descriptor(mca_btl_base_descriptor_t *descriptor);
/* Returns false if nothing handles the tag. */
bool rsamsh_deliver(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    mca_btl_base_tag_t tag, const void *data, size_t size);
