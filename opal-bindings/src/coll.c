/* The coll module's life, and its calls into libmpi. See coll.h. */
#include "coll.h"
#include "osc.h"
#include "pml.h"
#include "selection.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/topo/topo.h"

#if OPAL_MAJOR_VERSION >= 5
#include "opal/mca/pmix/pmix-internal.h"
#define LOCALITY PMIX_LOCALITY_STRING
#define LOCALITY_TYPE PMIX_STRING
#define HOST PMIX_NODEID
#define HOST_TYPE PMIX_UINT32
#else
#include "opal/mca/pmix/pmix.h"
#define LOCALITY OPAL_PMIX_LOCALITY_STRING
#define LOCALITY_TYPE OPAL_STRING
#define HOST OPAL_PMIX_NODEID
#define HOST_TYPE OPAL_UINT32
#pragma weak opal_pmix
#pragma weak opal_value_t_class
#endif

#pragma weak mca_coll_base_module_t_class
#pragma weak mca_pml
#pragma weak ompi_mpi_byte
#pragma weak ompi_mpi_comm_null

static void destruct(rsamsh_coll_module_t *module)
{
    module->callbacks->drop_state(module->state);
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

/* Saves the communicator's current collectives. One that is missing stays so, since rsamsh's module could not pass a
 * call on. */
static int enable(mca_coll_base_module_t *base, ompi_communicator_t *communicator)
{
    rsamsh_coll_module_t *module = (rsamsh_coll_module_t *)base;
    mca_coll_base_comm_coll_t *table = communicator->c_coll;
    /* From 6.0 on, a module installs itself in the communicator's table. Earlier, the framework does that. */
#define REPLACE(name)                                                                                      \
    module->previous.coll_##name = table->coll_##name;                                                     \
    module->previous.coll_##name##_module = table->coll_##name##_module;                                   \
    if (table->coll_##name == NULL)                                                                        \
        base->coll_##name = NULL;                                                                          \
    else if (OPAL_MAJOR_VERSION >= 6)                                                                      \
        table->coll_##name = base->coll_##name, table->coll_##name##_module = base;
    REPLACED(REPLACE)
    return OMPI_SUCCESS;
}

/* Moves one reference from `from` to `to`. Before 6.0, a communicator's table holds one for each entry. */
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

void rsamsh_coll_settle_han(rsamsh_coll_module_t *module, ompi_communicator_t *communicator, bool is_on_all_ranks)
{
    mca_coll_base_module_t *han = han_of(communicator);
    rsamsh_coll_table_t *previous = &module->previous;
    mca_coll_base_avail_coll_t *enabled;
    bool is_below = false;
    if (han == NULL)
        return;
    if (!is_on_all_ranks) {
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
#define SKIP(name)                                                           \
    if (previous->coll_##name##_module == han && other->coll_##name != NULL) \
        previous->coll_##name = other->coll_##name, previous->coll_##name##_module = other;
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

uint32_t rsamsh_host_number(void)
{
    opal_process_name_t own = OPAL_PROC_MY_NAME;
    uint32_t number = 0, *place = &number;
    int status;
    OPAL_MODEX_RECV_VALUE_OPTIONAL(status, HOST, &own, &place, HOST_TYPE);
    return status == OPAL_SUCCESS ? number : 0;
}

int rsamsh_rank_in(const ompi_communicator_t *communicator)
{
    return communicator->c_my_rank;
}

ompi_communicator_t *rsamsh_null_communicator(void)
{
    return MPI_COMM_NULL;
}

bool rsamsh_is_grid(const ompi_communicator_t *communicator)
{
    return OMPI_COMM_IS_CART(communicator);
}

/* The index of this rank's first edge in the edges of a graph that is not distributed. */
static int first_edge(const ompi_communicator_t *communicator)
{
    int rank = communicator->c_my_rank;
    return rank == 0 ? 0 : communicator->c_topo->mtc.graph->index[rank - 1];
}

int rsamsh_degree(const ompi_communicator_t *communicator, enum rsamsh_edges edges)
{
    const mca_topo_base_module_t *topology = communicator->c_topo;
    if (OMPI_COMM_IS_CART(communicator))
        return 2 * topology->mtc.cart->ndims;
    if (OMPI_COMM_IS_GRAPH(communicator))
        return topology->mtc.graph->index[communicator->c_my_rank] - first_edge(communicator);
    if (OMPI_COMM_IS_DIST_GRAPH(communicator))
        return edges == RSAMSH_SOURCES ? topology->mtc.dist_graph->indegree : topology->mtc.dist_graph->outdegree;
    return 0;
}

int rsamsh_neighbour(ompi_communicator_t *communicator, enum rsamsh_edges edges, int at)
{
    const mca_topo_base_module_t *topology = communicator->c_topo;
    if (OMPI_COMM_IS_CART(communicator)) {
        int ranks[2];
        topology->topo.cart.cart_shift(communicator, at / 2, 1, &ranks[0], &ranks[1]);
        return ranks[at % 2];
    }
    if (OMPI_COMM_IS_GRAPH(communicator))
        return topology->mtc.graph->edges[first_edge(communicator) + at];
    return (edges == RSAMSH_SOURCES ? topology->mtc.dist_graph->in : topology->mtc.dist_graph->out)[at];
}

_Static_assert(RSAMSH_FIRST_TAG - RSAMSH_TAGS > MCA_COLL_BASE_TAG_NONBLOCKING_END, "the tags leave libnbc's range");

/* Restates gapless data that does not start at its address as bytes, and returns how far on it starts. pml/ucx would
 * take such data from the address itself. */
static ptrdiff_t restate_as_bytes(size_t *count, ompi_datatype_t **datatype)
{
    const opal_datatype_t *type = &(*datatype)->super;
    if (type->true_lb == 0 || !(type->flags & OPAL_DATATYPE_FLAG_NO_GAPS) || !(type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS))
        return 0;
    *count *= type->size, *datatype = MPI_BYTE;
    return type->true_lb;
}

int rsamsh_start_send(const void *data, size_t count, ompi_datatype_t *datatype, int rank, int tag,
                      ompi_communicator_t *communicator, ompi_request_t **request)
{
    data = (const char *)data + restate_as_bytes(&count, &datatype);
    return mca_pml.pml_isend(data, count, datatype, rank, tag, MCA_PML_BASE_SEND_STANDARD, communicator, request);
}

int rsamsh_start_receive(void *buffer, size_t count, ompi_datatype_t *datatype, int rank, int tag,
                         ompi_communicator_t *communicator, ompi_request_t **request)
{
    buffer = (char *)buffer + restate_as_bytes(&count, &datatype);
    return mca_pml.pml_irecv(buffer, count, datatype, rank, tag, communicator, request);
}
