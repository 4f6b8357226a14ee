/* Open MPI's selection of a PML. See selection.h. */
#include "selection.h"

#include "coll.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/message/message.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"
#include "opal/mca/base/base.h"
#include "opal/runtime/opal_params.h"

#pragma weak mca_pml
#pragma weak mca_pml_base_pml
#pragma weak mca_pml_base_selected_component
#pragma weak ompi_communicator_t_class
#pragma weak ompi_group_t_class
#pragma weak ompi_message_t_class
#pragma weak ompi_mpi_abort
#pragma weak ompi_pml_base_framework
#pragma weak ompi_request_t_class

/* An MTL's component starts with its mca_base_component_t. */
extern const mca_base_component_t *selected_mtl __asm__("ompi_mtl_base_selected_component") __attribute__((weak));

/* Each series lacks some of these symbols of OPAL. They are weak, so that a plugin for the wrong series still loads and
 * can report the mismatch. */
#if OPAL_MAJOR_VERSION >= 5
#include "opal/mca/accelerator/base/base.h"
#pragma weak opal_accelerator_base_selected_component
#define ACCELERATOR opal_accelerator_base_selected_component.base_version.mca_component_name
#define SUPPORTS_GPUS (*ACCELERATOR != '\0' && strcmp(ACCELERATOR, "null") != 0)
#else
#pragma weak opal_cuda_support
#define SUPPORTS_GPUS opal_cuda_support
#endif

#if OPAL_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
#pragma weak ompi_ftmpi_enabled
#define IS_FAULT_TOLERANT ompi_ftmpi_enabled
#else
#define IS_FAULT_TOLERANT false
#endif

#define SELECTED mca_pml_base_selected_component.pmlm_version.mca_component_name

void rsamsh_pml_enlist(void)
{
    /* The others are added too, since the framework matches a list that the user gave by its first name only. */
    const char *names[] = {"ob1", "ucx", "cm", "rsamsh"};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++)
        opal_pointer_array_add(&mca_pml_base_pml, strdup(names[at]));
}

void rsamsh_load_other_pmls(void)
{
    mca_base_framework_t *framework = &ompi_pml_base_framework;
    char *selection = framework->framework_selection;
    if (opal_list_get_size(&framework->framework_components) != 1 || selection == NULL || *selection == '^')
        return;
    /* rsamsh's entry leaves the list meanwhile, or it would be opened again and then filtered out. */
    opal_list_item_t *own = opal_list_remove_first(&framework->framework_components);
    framework->framework_selection = "^rsamsh";
    if (mca_base_framework_components_register(framework, MCA_BASE_REGISTER_DEFAULT) == OPAL_SUCCESS)
        mca_base_framework_components_open(framework, MCA_BASE_OPEN_DEFAULT);
    framework->framework_selection = selection;
    opal_list_prepend(&framework->framework_components, own);
}

enum rsamsh_inner rsamsh_inner_pml(void)
{
    if (&mca_pml_base_selected_component == NULL)
        return RSAMSH_UNTRIED;
    if (strcmp(SELECTED, "ob1") == 0)
        return RSAMSH_OB1;
    if (strcmp(SELECTED, "ucx") == 0)
        return RSAMSH_UCX;
    bool is_ofi = &selected_mtl != NULL && selected_mtl != NULL && strcmp(selected_mtl->mca_component_name, "ofi") == 0;
    return strcmp(SELECTED, "cm") == 0 && is_ofi ? RSAMSH_OFI : RSAMSH_UNTRIED;
}

const void *rsamsh_parameter(const char *name)
{
    const void *value;
    int index;
    bool is_there = mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS &&
                    mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS;
    return is_there ? value : NULL;
}

static bool is_enabled(const char *name)
{
    const int *value = rsamsh_parameter(name);
    return value && *value;
}

bool rsamsh_supports_gpus(void)
{
    return SUPPORTS_GPUS;
}

bool rsamsh_has_offloaded_collectives(void)
{
    return is_enabled("coll_hcoll_enable") || is_enabled("coll_ucc_enable");
}

int rsamsh_tag_count(void)
{
    /* A PML carries as many negative tags as positive ones. */
    int count = mca_pml.pml_max_tag + RSAMSH_FIRST_TAG;
    return count < RSAMSH_TAGS ? count : RSAMSH_TAGS;
}

enum rsamsh_obstacle rsamsh_pml_obstacle(void)
{
    /* pml/monitoring and the message logging of vprotocol both treat every request as one of the selected PML's, which
     * rsamsh's requests are not. */
    const char *const *logging = rsamsh_parameter("vprotocol");
    if (is_enabled("pml_monitoring_enable") || strcmp(SELECTED, "monitoring") == 0 ||
        (logging && *logging && **logging && **logging != '^'))
        return RSAMSH_OBSERVER;
    if (rsamsh_inner_pml() == RSAMSH_UNTRIED)
        return RSAMSH_UNTRIED_PML;
    if (rsamsh_tag_count() < -RSAMSH_FIRST_TAG)
        return RSAMSH_FEW_TAGS;
    if (!GROUPS_FIT || !FITS(ompi_request_t) || !FITS(ompi_message_t) || !FITS(opal_datatype_t))
        return RSAMSH_OTHER_LAYOUT;
    if (RSAMSH_PML_IS_CALLED_DIRECTLY)
        return RSAMSH_DIRECT_CALL;
    return IS_FAULT_TOLERANT ? RSAMSH_FAULT_TOLERANCE : RSAMSH_NO_OBSTACLE;
}

void rsamsh_end_job(void)
{
    if (ompi_mpi_abort != NULL)
        ompi_mpi_abort(NULL, 1);
}
