/* The coll module's life, and its calls into libmpi. See coll.h. */
#include "coll.h"
#include "osc.h"
#include "pml.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/coll/base/coll_tags.h"

#if OPAL_MAJOR_VERSION >= 5
#include "opal/mca/pmix/pmix-internal.h"
#define LOCALITY PMIX_LOCALITY_STRING
#define LOCALITY_TYPE PMIX_STRING
#else
#include "opal/mca/pmix/pmix.h"
#define LOCALITY OPAL_PMIX_LOCALITY_STRING
#define LOCALITY_TYPE OPAL_STRING
#pragma weak opal_pmix
#pragma weak opal_value_t_class
#endif

#pragma weak mca_coll_base_module_t_class
#pragma weak mca_pml
#pragma weak ompi_mpi_byte
#pragma weak ompi_request_functions

static void destruct(rsamsh_coll_module_t *module)
{
    module->callbacks->drop_state(module->state);
#define RELEASE(name)                           \
    if (module->previous.coll_##name##_module) \
        OBJ_RELEASE(module->previous.coll_##name##_module);
    REPLACED(RELEASE)
}

static OBJ_CLASS_INSTANCE(rsamsh_coll_module_t, mca_coll_base_module_t, NULL, destruct);

/* Returns coll/han's module for the communicator, or null if it is not enabled there. */
static mca_coll_base_module_t *han_of(ompi_communicator_t *communicator)
{
    mca_coll_base_avail_coll_t *enabled;
    OPAL_LIST_FOREACH(enabled, communicator->c_coll->module_list, mca_coll_base_avail_coll_t) {
        if (strcmp(enabled->ac_component_name, "han") == 0)
            return enabled->ac_module;
    }
    return NULL;
}

/* Saves and retains the communicator's current collectives. Fails if any is missing, since rsamsh's module could then
 * not pass a call on. */
static int enable(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    rsamsh_coll_module_t *module = (rsamsh_coll_module_t *)base;
#define IS_MISSING(name) communicator->c_coll->coll_##name == NULL ||
    if (REPLACED(IS_MISSING) false)
        return OMPI_ERR_NOT_FOUND;
    module->previous = rsamsh_collectives_of(communicator);
    module->has_han = han_of(communicator) != NULL;
#define RETAIN(name) OBJ_RETAIN(module->previous.coll_##name##_module);
    REPLACED(RETAIN)
#if OPAL_MAJOR_VERSION >= 6
    /* From 6.0 on, a module installs itself in the communicator's table. Earlier, the framework does that. */
#define INSTALL(name) communicator->c_coll->coll_##name = base->coll_##name, communicator->c_coll->coll_##name##_module = base;
    REPLACED(INSTALL)
#endif
    return OMPI_SUCCESS;
}

/* Moves one reference from `from` to `to`, for an entry that changes modules. `previous` holds a reference for each
 * entry, and before 6.0 so does a communicator's table. */
static void pass_reference(mca_coll_base_module_t *from, mca_coll_base_module_t *to)
{
    OBJ_RETAIN(to);
    OBJ_RELEASE(from);
}

/* Puts the saved collectives back wherever the communicator's table still names this module. */
static int disable(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    const rsamsh_coll_table_t *previous = &((rsamsh_coll_module_t *)base)->previous;
    mca_coll_base_comm_coll_t *table = communicator->c_coll;
#define RESTORE(name)                                                                                             \
    if (table->coll_##name##_module == base) {                                                                    \
        table->coll_##name = previous->coll_##name, table->coll_##name##_module = previous->coll_##name##_module; \
        if (OPAL_MAJOR_VERSION < 6)                                                                               \
            pass_reference(base, previous->coll_##name##_module);                                                 \
    }
    REPLACED(RESTORE)
    return OMPI_SUCCESS;
}

bool rsamsh_coll_is_on_all_ranks(rsamsh_coll_module_t *module, ompi_communicator_t *communicator)
{
    if (module->is_on_all_ranks < 0)
        module->is_on_all_ranks = module->callbacks->are_all_willing(communicator);
    return module->is_on_all_ranks;
}

void rsamsh_coll_settle_han(rsamsh_coll_module_t *module, ompi_communicator_t *communicator)
{
    mca_coll_base_module_t *han = han_of(communicator);
    rsamsh_coll_table_t *previous = &module->previous;
    mca_coll_base_avail_coll_t *enabled;
    bool is_below = false;
    module->has_han = false;
    if (!rsamsh_coll_is_on_all_ranks(module, communicator)) {
        disable(&module->super, communicator);
        return;
    }
    /* The list is in rising order of priority, so going backwards meets the best module below coll/han first. */
    OPAL_LIST_FOREACH_REV(enabled, communicator->c_coll->module_list, mca_coll_base_avail_coll_t) {
        mca_coll_base_module_t *other = enabled->ac_module;
        if (!is_below) {
            is_below = other == han;
            continue;
        }
#define SKIP(name)                                                                    \
    if (previous->coll_##name##_module == han && other->coll_##name != NULL) {        \
        previous->coll_##name = other->coll_##name, previous->coll_##name##_module = other; \
        pass_reference(han, other);                                                   \
    }
        REPLACED(SKIP)
    }
}

rsamsh_coll_module_t *rsamsh_coll_module(void *state, const rsamsh_coll_callbacks_t *callbacks)
{
    rsamsh_coll_module_t *module = OBJ_NEW(rsamsh_coll_module_t);
    module->super.coll_module_enable = enable;
#if OPAL_MAJOR_VERSION >= 6
    module->super.coll_module_disable = disable;
#endif
    module->previous = (rsamsh_coll_table_t){0}, module->has_han = false;
    module->is_on_all_ranks = -1, module->context_reductions = 0;
    module->state = state, module->callbacks = callbacks;
    return module;
}

bool rsamsh_coll_fits(void)
{
    return FITS(mca_coll_base_module_t);
}

bool rsamsh_has_tuned_rules(void)
{
    const bool *is_set = rsamsh_parameter("coll_tuned_use_dynamic_rules");
    return is_set && *is_set;
}

bool rsamsh_is_intercommunicator(const ompi_communicator_t *communicator)
{
    return OMPI_COMM_IS_INTER(communicator);
}

ompi_datatype_t *rsamsh_byte(void)
{
    return MPI_BYTE;
}

char *rsamsh_locality(void)
{
    opal_process_name_t own = OPAL_PROC_MY_NAME;
    char *text = NULL;
    int status;
    OPAL_MODEX_RECV_VALUE_OPTIONAL(status, LOCALITY, &own, &text, LOCALITY_TYPE);
    return status == OPAL_SUCCESS ? text : NULL;
}

rsamsh_coll_table_t rsamsh_collectives_of(const ompi_communicator_t *communicator)
{
#define COPY(name) communicator->c_coll->coll_##name, communicator->c_coll->coll_##name##_module,
    return (rsamsh_coll_table_t){REPLACED(COPY)};
}

int rsamsh_exchange(ompi_communicator_t *communicator, int to, const void *data, size_t len, int from, void *buffer,
                    size_t buffer_len)
{
    const int tag = MCA_COLL_BASE_TAG_ALLREDUCE;
    ompi_request_t *receive = NULL;
    int status = OMPI_SUCCESS;
    if (from != MPI_PROC_NULL)
        status = mca_pml.pml_irecv(buffer, buffer_len, MPI_BYTE, from, tag, communicator, &receive);
    if (status != OMPI_SUCCESS)
        return status;
    if (to != MPI_PROC_NULL)
        status = mca_pml.pml_send(data, len, MPI_BYTE, to, tag, MCA_PML_BASE_SEND_STANDARD, communicator);
    if (receive == NULL)
        return status;
    if (status != OMPI_SUCCESS)
        ompi_request_cancel(receive);
    ompi_status_public_t received;
    int outcome = ompi_request_wait(&receive, &received);
    if (status == OMPI_SUCCESS && outcome == OMPI_SUCCESS && received._ucount != buffer_len)
        return MPI_ERR_TRUNCATE;
    return status != OMPI_SUCCESS ? status : outcome;
}
