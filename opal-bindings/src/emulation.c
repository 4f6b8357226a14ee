/* Attaches the emulation to OPAL. See emulation.h. */
#include "emulation.h"

#include "opal/datatype/opal_convertor.h"
#include "opal/mca/btl/base/base.h"
#include "opal/runtime/opal.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/arch.h"

OBJ_CLASS_INSTANCE(mca_btl_base_am_rdma_module_t, opal_object_t, NULL, NULL);

mca_btl_base_am_rdma_module_t *rsamsh_new_emulator(void)
{
    mca_btl_base_am_rdma_module_t *emulator = OBJ_NEW(mca_btl_base_am_rdma_module_t);
    if (emulator != NULL)
        *emulator = (mca_btl_base_am_rdma_module_t){.super = emulator->super};
    return emulator;
}

void rsamsh_release_emulator(mca_btl_base_am_rdma_module_t *emulator)
{
    OBJ_RELEASE(emulator);
}

int rsamsh_attach_emulation(mca_btl_base_module_recv_cb_fn_t receive, int (*progress)(void),
                            void (*finalize)(void *))
{
    mca_btl_base_active_message_trigger[MCA_BTL_BASE_TAG_RDMA].cbfunc = receive;
    mca_btl_base_active_message_trigger[MCA_BTL_BASE_TAG_ATOMIC].cbfunc = receive;
    mca_btl_base_active_message_trigger[MCA_BTL_BASE_TAG_RDMA_RESP].cbfunc = receive;
    int status = opal_progress_register(progress);
    if (status == OPAL_SUCCESS)
        opal_finalize_register_cleanup(finalize);
    return status;
}

void rsamsh_detach_emulation(int (*progress)(void))
{
    opal_progress_unregister(progress);
}

const char *rsamsh_stats_setting(void)
{
    static char *own;
    const char **text;
    int index;
    if (mca_base_var_find_by_name("btl_rsamsh_stats", &index) == OPAL_SUCCESS &&
        mca_base_var_get_value(index, &text, NULL, NULL) == OPAL_SUCCESS)
        return *text;
    mca_base_var_register("opal", "btl", "rsamsh", "stats", NULL, MCA_BASE_VAR_TYPE_STRING, NULL, 0,
                          0, OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_READONLY, &own);
    return own;
}

mca_btl_base_descriptor_t *rsamsh_prepare(mca_btl_base_module_t *btl,
                                          struct mca_btl_base_endpoint_t *endpoint, size_t head,
                                          const void *data, size_t size, uint32_t flags)
{
    opal_convertor_t *convertor = opal_convertor_create(opal_local_arch, 0);
    mca_btl_base_descriptor_t *descriptor = NULL;
    size_t taken = size;
    if (opal_convertor_prepare_for_send(convertor, &opal_datatype_uint1, size, data) == OPAL_SUCCESS)
        descriptor = btl->btl_prepare_src(btl, endpoint, convertor, MCA_BTL_NO_ORDER, head, &taken, flags);
    OBJ_RELEASE(convertor);
    if (descriptor == NULL || taken == size)
        return descriptor;
    btl->btl_free(btl, descriptor);
    return NULL;
}
