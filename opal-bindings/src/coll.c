#include "coll.h"
#include "osc.h"
#include "pml.h"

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

#pragma weak PMPI_Comm_split
#pragma weak mca_coll_base_module_t_class
#pragma weak ompi_comm_free
#pragma weak ompi_mpi_byte

#define REPLACED(X)                                                                                               \
    X(allgather) X(allgatherv) X(allreduce) X(alltoall) X(alltoallv) X(barrier) X(bcast) X(gather) X(gatherv) \
    X(reduce) X(scatter) X(scatterv)

static void destruct(rsamsh_coll_module_t *module)
{
    module->drop_state(module->state);
#define RELEASE(name)                           \
    if (module->previous.coll_##name##_module) \
        OBJ_RELEASE(module->previous.coll_##name##_module);
    REPLACED(RELEASE)
}

static OBJ_CLASS_INSTANCE(rsamsh_coll_module_t, mca_coll_base_module_t, NULL, destruct);

static int enable(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    rsamsh_coll_module_t *module = (rsamsh_coll_module_t *)base;
#define IS_MISSING(name) communicator->c_coll->coll_##name == NULL ||
    if (REPLACED(IS_MISSING) false)
        return OMPI_ERR_NOT_FOUND;
    module->previous = *communicator->c_coll;
#define RETAIN(name) OBJ_RETAIN(module->previous.coll_##name##_module);
    REPLACED(RETAIN)
#if OPAL_MAJOR_VERSION >= 6
    /* Before 6.0, the framework fills and empties the communicator's table. */
#define INSTALL(name) communicator->c_coll->coll_##name = base->coll_##name, communicator->c_coll->coll_##name##_module = base;
    REPLACED(INSTALL)
#endif
    return OMPI_SUCCESS;
}

#if OPAL_MAJOR_VERSION >= 6
static int disable(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    const mca_coll_base_comm_coll_t *previous = &((rsamsh_coll_module_t *)base)->previous;
    mca_coll_base_comm_coll_t *table = communicator->c_coll;
#define RESTORE(name)                        \
    if (table->coll_##name##_module == base) \
        table->coll_##name = previous->coll_##name, table->coll_##name##_module = previous->coll_##name##_module;
    REPLACED(RESTORE)
    return OMPI_SUCCESS;
}
#endif

rsamsh_coll_module_t *rsamsh_coll_module(void *state, void (*drop_state)(void *))
{
    rsamsh_coll_module_t *module = OBJ_NEW(rsamsh_coll_module_t);
    module->super.coll_module_enable = enable;
#if OPAL_MAJOR_VERSION >= 6
    module->super.coll_module_disable = disable;
#endif
    module->previous = (mca_coll_base_comm_coll_t){0};
    module->state = state, module->drop_state = drop_state;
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

int rsamsh_split_leaders(ompi_communicator_t *communicator, bool is_leader, ompi_communicator_t **leaders)
{
    int status = PMPI_Comm_split(communicator, is_leader ? 0 : MPI_UNDEFINED, 0, leaders);
    if (status != MPI_SUCCESS || !is_leader) {
        *leaders = NULL;
        return status;
    }
    /* At its end, Open MPI releases each communicator once, and this one maybe before its parent. */
    OBJ_RETAIN(*leaders);
    return status;
}

const mca_coll_base_comm_coll_t *rsamsh_collectives_of(const ompi_communicator_t *communicator)
{
    return communicator->c_coll;
}

void rsamsh_free_leaders(ompi_communicator_t *leaders)
{
    bool is_ending = rsamsh_is_finalizing();
    OBJ_RELEASE(leaders);
    if (!is_ending)
        ompi_comm_free(&leaders);
}
