/* The C helpers that the emulation needs to replace btl_base_am_rdma.c inside Open MPI 5.0. */
#include "opal_config.h"

#include "opal/mca/btl/base/btl_base_am_rdma.h"

/* Returns a new OPAL object whose own fields are zero, or NULL if memory has run out. */
mca_btl_base_am_rdma_module_t *rsamsh_new_emulator(void);
void rsamsh_release_emulator(mca_btl_base_am_rdma_module_t *emulator);

/* Registers `receive` for the emulation's three tags, `progress` with opal_progress, and `finalize` to run once when
 * OPAL ends. */
int rsamsh_attach_emulation(mca_btl_base_module_recv_cb_fn_t receive, int (*progress)(void),
                            void (*finalize)(void *));
void rsamsh_detach_emulation(int (*progress)(void));

/* Returns the value of btl_rsamsh_stats, or NULL. It registers the parameter itself if rsamsh's BTL is not loaded. */
const char *rsamsh_stats_setting(void);

/* Returns a descriptor with `head` free bytes followed by all of `data`, which the BTL may send without copying.
 * Returns NULL if the BTL cannot take all of `data`. */
mca_btl_base_descriptor_t *rsamsh_prepare(mca_btl_base_module_t *btl,
                                          struct mca_btl_base_endpoint_t *endpoint, size_t head,
                                          const void *data, size_t size, uint32_t flags);
