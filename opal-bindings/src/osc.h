/* What rsamsh's osc and mpool components need of libmpi. The references to libmpi are weak, since a program may load
 * OPAL without it. */
#ifndef RSAMSH_OSC_H
#define RSAMSH_OSC_H
#include "libmpi.h"

#include "ompi/win/win.h"
#include "opal/mca/mpool/mpool.h"

enum {
    RSAMSH_OSC_API_MAJOR = OPAL_MAJOR_VERSION >= 6 ? 4 : 3,
    RSAMSH_MPOOL_API_MINOR = OPAL_MAJOR_VERSION >= 5,
    RSAMSH_MODULE_OFFSET = offsetof(ompi_win_t, w_osc_module),
    RSAMSH_WINDOW_FLAGS_OFFSET = offsetof(ompi_win_t, w_flags),
    RSAMSH_WINDOW_HAS_NO_LOCKS = OMPI_WIN_NO_LOCKS,
    RSAMSH_PROC_NULL = MPI_PROC_NULL,
    RSAMSH_FLAVOR_CREATE = MPI_WIN_FLAVOR_CREATE,
    RSAMSH_FLAVOR_ALLOCATE = MPI_WIN_FLAVOR_ALLOCATE,
    RSAMSH_FLAVOR_DYNAMIC = MPI_WIN_FLAVOR_DYNAMIC,
    RSAMSH_FLAVOR_SHARED = MPI_WIN_FLAVOR_SHARED,
    RSAMSH_WIN_UNIFIED = MPI_WIN_UNIFIED,
    RSAMSH_LOCK_EXCLUSIVE = MPI_LOCK_EXCLUSIVE,
    RSAMSH_MODE_NOCHECK = MPI_MODE_NOCHECK,
    RSAMSH_MODE_NOSUCCEED = MPI_MODE_NOSUCCEED,
    RSAMSH_ERR_BASE = MPI_ERR_BASE,
    RSAMSH_ERR_GROUP = MPI_ERR_GROUP,
    RSAMSH_ERR_OP = MPI_ERR_OP,
    RSAMSH_ERR_RANK = MPI_ERR_RANK,
    RSAMSH_ERR_RMA_ATTACH = MPI_ERR_RMA_ATTACH,
    RSAMSH_ERR_RMA_FLAVOR = MPI_ERR_RMA_FLAVOR,
    RSAMSH_ERR_RMA_RANGE = MPI_ERR_RMA_RANGE,
    RSAMSH_ERR_RMA_SYNC = MPI_ERR_RMA_SYNC,
    RSAMSH_ERR_TYPE = MPI_ERR_TYPE,
#ifdef MPI_ERR_PROC_FAILED
    RSAMSH_ERR_PROC_FAILED = MPI_ERR_PROC_FAILED,
#else
    RSAMSH_ERR_PROC_FAILED = MPI_ERR_OTHER,
#endif
};

/* Whether MPI_Init has returned. It is false where there is no libmpi. */
bool rsamsh_is_initialized(void);
/* Whether MPI is ending, and so freeing the windows that the program left, in another order on each rank. */
bool rsamsh_is_finalizing(void);
/* Arranges for rsamsh_is_finalizing to notice the end of the last session. Call it once for each start of MPI, after
 * that start has completed. */
void rsamsh_watch_finalize(void);

/* Whether the running libmpi's windows have the size that the headers say. */
bool rsamsh_windows_fit(void);
/* Has the osc component with the highest priority, other than rsamsh's, make the window. */
int rsamsh_select_other(ompi_win_t *win, void **base, size_t size, rsamsh_unit_t unit,
                        ompi_communicator_t *communicator, opal_info_t *info, int flavor, int *model);
/* Returns the value of the info key mpi_minimum_memory_alignment, or 0 if it is not a positive number. */
size_t rsamsh_minimum_alignment(opal_info_t *info);
/* Whether the info key alloc_shared_noncontig is true, which allows gaps between the ranks' parts of a shared
 * window. */
bool rsamsh_allows_gaps(opal_info_t *info);
/* Subscribes to the window's info keys, so that MPI_Win_get_info shows them and OMPI_WIN_NO_LOCKS follows the key
 * no_locks. */
void rsamsh_subscribe(ompi_win_t *win);

/* Creates an active request with two references: the program drops one by freeing it, and rsamsh_window_request_finish
 * drops the other. */
ompi_request_t *rsamsh_window_request(ompi_win_t *win);
void rsamsh_window_request_finish(ompi_request_t *request, int error);
#endif
