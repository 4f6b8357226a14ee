/* Wraps OPAL's macros and inline functions. See shim.h. */
#include "shim.h"

#if OPAL_MAJOR_VERSION >= 5
#include "opal/mca/pmix/pmix-internal.h"
#define GLOBAL_SCOPE PMIX_GLOBAL
#define JOB_SIZE PMIX_JOB_SIZE
#define JOB_SIZE_TYPE PMIX_UINT32
#else
#include "opal/mca/pmix/pmix.h"
#define GLOBAL_SCOPE OPAL_PMIX_GLOBAL
#define JOB_SIZE OPAL_PMIX_JOB_SIZE
#define JOB_SIZE_TYPE OPAL_UINT32
/* 5.0 lacks these symbols. They are weak, so that a plugin for 4.1 still loads there and can report the mismatch. */
#pragma weak opal_pmix
#pragma weak opal_value_t_class
#endif

/* A weak alias of a function that Open MPI has had since 5.0, which also changed the signature of receive callbacks.
 * Its address is null on 4.1. */
extern char since_5_0 __asm__("opal_btl_base_am_rdma_create") __attribute__((weak));

struct rsamsh_layout rsamsh_running_layout(void)
{
    return (struct rsamsh_layout){
        OBJ_CLASS(opal_object_t)->cls_sizeof, OBJ_CLASS(mca_btl_base_descriptor_t)->cls_sizeof,
        OBJ_CLASS(opal_convertor_t)->cls_sizeof, OBJ_CLASS(opal_proc_t)->cls_sizeof,
        opal_datatype_int4.true_lb == 0 ? opal_datatype_int4.true_ub : 0, &since_5_0 != NULL};
}

struct rsamsh_layout rsamsh_header_layout(void)
{
    return (struct rsamsh_layout){sizeof(opal_object_t), sizeof(mca_btl_base_descriptor_t),
                                  sizeof(opal_convertor_t), sizeof(opal_proc_t), sizeof(int32_t),
                                  OPAL_MAJOR_VERSION >= 5};
}

bool rsamsh_is_verbose(void)
{
    return opal_output_get_verbosity(opal_btl_base_framework.framework_output) > 0;
}

void rsamsh_print_verbose(const char *line)
{
    opal_output(opal_btl_base_framework.framework_output, "%s", line);
}

void rsamsh_register_counter(const char *name, const char *help, mca_base_get_value_fn_t read,
                             void *context)
{
    mca_base_pvar_register("opal", "btl", "rsamsh", name, help, OPAL_INFO_LVL_4,
                           MCA_BASE_PVAR_CLASS_COUNTER, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL,
                           MCA_BASE_VAR_BIND_NO_OBJECT,
                           MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS | MCA_BASE_PVAR_FLAG_IWG,
                           read, NULL, NULL, context);
}

void rsamsh_register_string(const mca_base_component_t *component, const char *name,
                            const char *help, char **storage)
{
    mca_base_component_var_register(component, name, help, MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0,
                                    OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_READONLY, storage);
}

int rsamsh_modex_send(const char *key, const void *data, size_t size)
{
    int status;
    OPAL_MODEX_SEND_STRING(status, GLOBAL_SCOPE, (char *)key, data, size);
    return status;
}

static opal_process_name_t unpack_name(uint64_t name)
{
    return (opal_process_name_t){.jobid = name >> 32, .vpid = (uint32_t)name};
}

int rsamsh_modex_receive(const char *key, uint64_t name, void **data, size_t *size)
{
    opal_process_name_t whose = unpack_name(name);
    int status;
    OPAL_MODEX_RECV_STRING(status, key, &whose, (uint8_t **)data, size);
    return status;
}

uint64_t rsamsh_pack_name(opal_process_name_t name)
{
    return (uint64_t)name.jobid << 32 | name.vpid;
}

uint64_t rsamsh_proc_name(const opal_proc_t *proc)
{
    return rsamsh_pack_name(proc->proc_name);
}

opal_proc_t *rsamsh_proc_for_name(uint64_t name)
{
    return opal_proc_for_name(unpack_name(name));
}

opal_proc_t *rsamsh_own_proc(void)
{
    return opal_proc_local_get();
}

bool rsamsh_proc_is_on_node(const opal_proc_t *proc)
{
    return OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags);
}

uint32_t rsamsh_ranks_on_node(void)
{
    return (uint32_t)opal_process_info.num_local_peers + 1;
}

uint32_t rsamsh_job_size(void)
{
    opal_process_name_t job = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = OPAL_VPID_WILDCARD};
    uint32_t size = 0, *place = &size;
    int status;
    OPAL_MODEX_RECV_VALUE_OPTIONAL(status, JOB_SIZE, &job, &place, JOB_SIZE_TYPE);
    return status == OPAL_SUCCESS ? size : 0;
}

unsigned rsamsh_top_exclusivity(void)
{
    mca_base_component_list_item_t *item;
    const unsigned *value;
    unsigned top = 0;
    OPAL_LIST_FOREACH(item, &opal_btl_base_framework.framework_components, mca_base_component_list_item_t) {
        int index = mca_base_var_find("opal", "btl", item->cli_component->mca_component_name, "exclusivity");
        if (index >= 0 && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && *value > top)
            top = *value;
    }
    return top;
}

bool rsamsh_has_btl(const char *name)
{
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH(item, &opal_btl_base_framework.framework_components, mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, name) == 0)
            return true;
    }
    return false;
}

char *rsamsh_error_place(void)
{
    /* 5.0 puts this text into a sentence, but 4.1 would print it alone on a line, so 4.1 gets none. */
    return OPAL_MAJOR_VERSION >= 5 ? "the rsamsh BTL" : NULL;
}

void rsamsh_construct_descriptor(mca_btl_base_descriptor_t *descriptor)
{
    OBJ_CONSTRUCT(descriptor, mca_btl_base_descriptor_t);
}

bool rsamsh_deliver(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                    mca_btl_base_tag_t tag, const void *data, size_t size)
{
    const mca_btl_active_message_callback_t *entry = &mca_btl_base_active_message_trigger[tag];
    if (tag >= MCA_BTL_TAG_MAX || entry->cbfunc == NULL)
        return false;
    mca_btl_base_segment_t segment = {.seg_addr.pval = (void *)data, .seg_len = size};
#if OPAL_MAJOR_VERSION >= 5
    mca_btl_base_receive_descriptor_t descriptor = {endpoint, &segment, 1, tag, entry->cbdata};
    entry->cbfunc(btl, &descriptor);
#else
    (void)endpoint;
    mca_btl_base_descriptor_t descriptor;
    descriptor.des_segments = &segment;
    descriptor.des_segment_count = 1;
    entry->cbfunc(btl, tag, &descriptor, entry->cbdata);
#endif
    return true;
}
