/* The selection of the part component, and its checks of arguments. See part.h. */
#include "part.h"
#include "wrappers.h"

#pragma weak ompi_mpi_comm_null
#pragma weak ompi_mpi_comm_world
#pragma weak ompi_mpi_datatype_null
#pragma weak ompi_mpi_errors_return

bool rsamsh_is_communicator(ompi_communicator_t *communicator)
{
    return !ompi_comm_invalid(communicator);
}

bool rsamsh_is_committed(const ompi_datatype_t *datatype)
{
    return datatype != NULL && datatype != MPI_DATATYPE_NULL && ompi_datatype_is_committed(datatype) &&
           ompi_datatype_is_valid(datatype);
}

bool rsamsh_returns_errors(const ompi_communicator_t *communicator)
{
    return (communicator ? communicator : MPI_COMM_WORLD)->error_handler == MPI_ERRORS_RETURN;
}

#if OPAL_MAJOR_VERSION >= 5

#include "ompi/mca/part/base/base.h"
#include "opal/runtime/opal.h"

#pragma weak mca_base_framework_register
#pragma weak mca_part_base_part
#pragma weak mca_pml
#pragma weak ompi_communicator_t_class
#pragma weak ompi_group_t_class
#pragma weak ompi_part_base_framework
#pragma weak ompi_request_t_class
#pragma weak opal_finalize_append_cleanup

_Static_assert(sizeof(rsamsh_part_module_t) == sizeof(mca_part_base_module_t) &&
                   sizeof(rsamsh_part_component_t) == sizeof(mca_part_base_component_t),
               "the part framework's interface has changed");

static mca_base_component_list_item_t *persist_item;
static const rsamsh_part_module_t *persist;
static void (*on_destroyed)(ompi_communicator_t *), (*on_ended)(void);
static int (*inner_pml_del_comm)(ompi_communicator_t *);

/* Returns the entry for the component `name` in the framework's list, or null. */
static mca_base_component_list_item_t *find(const char *name)
{
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH(item, &ompi_part_base_framework.framework_components, mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, name) == 0)
            return item;
    }
    return NULL;
}

bool rsamsh_part_is_offered(void)
{
    if (&ompi_part_base_framework == NULL || !GROUPS_FIT || !FITS(ompi_request_t))
        return false;
    int status = mca_base_framework_register(&ompi_part_base_framework, MCA_BASE_REGISTER_DEFAULT);
    /* Registering counts as a use, which would keep the framework from closing. */
    ompi_part_base_framework.framework_refcnt--;
    return status == OPAL_SUCCESS && find("rsamsh") != NULL;
}

void rsamsh_part_enlist(void)
{
    opal_pointer_array_add(&mca_part_base_part, strdup("rsamsh"));
}

static int outer_pml_del_comm(ompi_communicator_t *communicator)
{
    on_destroyed(communicator);
    return inner_pml_del_comm(communicator);
}

static void end(void *unused)
{
    (void)unused;
    on_ended();
    UNHOOK(mca_pml, pml_del_comm)
    if (persist_item == NULL)
        return;
    opal_progress_unregister(persist->part_progress);
    /* Back in the list, part/persist is closed with the framework, or is there for a later start of MPI. */
    opal_list_append(&ompi_part_base_framework.framework_components, &persist_item->super);
}

const rsamsh_part_module_t *rsamsh_part_begin(void (*destroyed)(ompi_communicator_t *), void (*ended)(void))
{
    on_destroyed = destroyed, on_ended = ended;
    HOOK(mca_pml, pml_del_comm)
    opal_finalize_append_cleanup(end, "rsamsh's part", NULL);
    persist_item = find("persist");
    if (persist_item == NULL)
        return NULL;
    opal_list_remove_item(&ompi_part_base_framework.framework_components, &persist_item->super);
    int priority;
    return persist = ((const rsamsh_part_component_t *)persist_item->cli_component)->partm_init(&priority, true, true);
}

void rsamsh_part_poll_persist(void)
{
    opal_progress_register(persist->part_progress);
}

#else

bool rsamsh_part_is_offered(void)
{
    return false;
}

void rsamsh_part_enlist(void) {}

const rsamsh_part_module_t *rsamsh_part_begin(void (*destroyed)(ompi_communicator_t *), void (*ended)(void))
{
    (void)destroyed, (void)ended;
    return NULL;
}

void rsamsh_part_poll_persist(void) {}

#endif
