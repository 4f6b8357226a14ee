/* What it takes to stand in for btl_base_am_rdma.c, inside Open MPI 5.0. */
#include "opal_config.h"

#include "opal/mca/btl/base/btl_base_am_rdma.h"

/* A zeroed OPAL object, or NULL. */
mca_btl_base_am_rdma_module_t *rsamsh_new_emulator(void);
void rsamsh_release_emulator(mca_btl_base_am_rdma_module_t *emulator);

/* Has Open MPI call `receive` for the emulation's tags, `progress` from its loop, and `finalize` once. */
int rsamsh_attach_emulation(mca_btl_base_module_recv_cb_fn_t receive, int (*progress)(void),
                            void (*finalize)(void *));
void rsamsh_detach_emulation(int (*progress)(void));

/* The text of btl_rsamsh_stats, or NULL, whether or not the component is loaded. */
const char *rsamsh_stats_setting(void);

/* A descriptor with room for `head` bytes and then all of `data`, which the BTL may send from where it
 * lies; or NULL. */
mca_btl_base_descriptor_t *rsamsh_prepare(mca_btl_base_module_t *btl,
                                          struct mca_btl_base_endpoint_t *endpoint, size_t head,
                                          const void *data, size_t size, uint32_t flags);
