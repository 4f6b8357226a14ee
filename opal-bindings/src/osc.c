/* Windows, their info keys and their requests, in libmpi's terms. See osc.h. */
#include "osc.h"

#include "ompi/mca/osc/base/base.h"
#include "opal/runtime/opal.h"

#pragma weak PMPI_Finalized
#pragma weak PMPI_Initialized
#pragma weak ompi_osc_base_framework
#pragma weak ompi_request_f_to_c_table
#pragma weak ompi_request_null
#pragma weak ompi_request_t_class
#pragma weak ompi_win_t_class

#if OPAL_MAJOR_VERSION >= 5
#pragma weak opal_finalize_append_cleanup
typedef const char *info_text;
#else
typedef char *info_text;
#endif

static bool has_last_session_ended;

bool rsamsh_is_initialized(void)
{
    int flag = 0;
    return PMPI_Initialized != NULL && PMPI_Initialized(&flag) == MPI_SUCCESS && flag;
}

bool rsamsh_is_finalizing(void)
{
#if OPAL_MAJOR_VERSION >= 5
    /* MPI_Finalized does not tell from 5.0 on, since a session may outlast MPI_Finalize. */
    return has_last_session_ended;
#else
    int flag = 0;
    return PMPI_Finalized(&flag) == MPI_SUCCESS && flag;
#endif
}

#if OPAL_MAJOR_VERSION >= 5
static void note_end(void *unused)
{
    (void)unused;
    has_last_session_ended = true;
}
#endif

void rsamsh_watch_finalize(void)
{
    has_last_session_ended = false;
#if OPAL_MAJOR_VERSION >= 5
    /* Clean-ups run in reverse order, so note_end runs before the one that frees the windows. */
    opal_finalize_append_cleanup(note_end, "rsamsh", NULL);
#endif
}

bool rsamsh_windows_fit(void)
{
    return FITS(ompi_win_t);
}

int rsamsh_select_other(ompi_win_t *win, void **base, size_t size, rsamsh_unit_t unit,
                        ompi_communicator_t *communicator, opal_info_t *info, int flavor, int *model)
{
    mca_base_component_list_item_t *item;
    const ompi_osc_base_component_t *best = NULL;
    int highest = -1;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components, mca_base_component_list_item_t) {
        const ompi_osc_base_component_t *component = (const void *)item->cli_component;
        const char *name = item->cli_component->mca_component_name;
        /* osc/monitoring is skipped too, since it would select rsamsh's component again. */
        if (strcmp(name, "rsamsh") == 0 || strcmp(name, "monitoring") == 0)
            continue;
        int priority = component->osc_query(win, base, size, unit, communicator, info, flavor);
        if (priority > highest)
            highest = priority, best = component;
    }
    return best ? best->osc_select(win, base, size, unit, communicator, info, flavor, model) : OMPI_ERR_NOT_SUPPORTED;
}

size_t rsamsh_minimum_alignment(opal_info_t *info)
{
    const char *key = "mpi_minimum_memory_alignment";
    int is_there = 0;
    long long value = 0;
#if OPAL_MAJOR_VERSION >= 5
    opal_cstring_t *text;
    if (info != NULL && opal_info_get(info, key, &text, &is_there) == OPAL_SUCCESS && is_there) {
        value = atoll(text->string);
        OBJ_RELEASE(text);
    }
#else
    char text[MPI_MAX_INFO_VAL + 1];
    if (info != NULL && opal_info_get(info, key, MPI_MAX_INFO_VAL, text, &is_there) == OPAL_SUCCESS && is_there)
        value = atoll(text);
#endif
    return value > 0 ? value : 0;
}

bool rsamsh_allows_gaps(opal_info_t *info)
{
    bool value = false;
    int is_there = 0;
    return info != NULL && opal_info_get_bool(info, "alloc_shared_noncontig", &value, &is_there) == OPAL_SUCCESS &&
           is_there && value;
}

static info_text accept_hint(opal_infosubscriber_t *win, info_text key, info_text value)
{
    (void)win, (void)key;
    return value;
}

static info_text set_no_locks(opal_infosubscriber_t *subscriber, info_text key, info_text value)
{
    ompi_win_t *win = (ompi_win_t *)subscriber;
    bool is_set = opal_str_to_bool(value);
    (void)key;
    /* Open MPI's own components let allocated and shared windows be locked despite no_locks, so those never get the
     * flag. */
    if (win->w_flavor != MPI_WIN_FLAVOR_ALLOCATE && win->w_flavor != MPI_WIN_FLAVOR_SHARED)
        win->w_flags = is_set ? win->w_flags | OMPI_WIN_NO_LOCKS : win->w_flags & ~OMPI_WIN_NO_LOCKS;
    return is_set ? "true" : "false";
}

void rsamsh_subscribe(ompi_win_t *win)
{
    opal_infosubscribe_subscribe(&win->super, "no_locks", "false", set_no_locks);
    opal_infosubscribe_subscribe(&win->super, "accumulate_ordering", "rar,raw,war,waw", accept_hint);
    opal_infosubscribe_subscribe(&win->super, "accumulate_ops", "same_op_no_op", accept_hint);
    opal_infosubscribe_subscribe(&win->super, "same_size", "false", accept_hint);
    opal_infosubscribe_subscribe(&win->super, "same_disp_unit", "false", accept_hint);
    if (win->w_flavor == MPI_WIN_FLAVOR_SHARED)
        opal_infosubscribe_subscribe(&win->super, "alloc_shared_noncontig", "false", accept_hint);
}

static int free_request(ompi_request_t **place)
{
    ompi_request_t *request = *place;
    OMPI_REQUEST_FINI(request);
    OBJ_RELEASE(request);
    *place = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

ompi_request_t *rsamsh_window_request(ompi_win_t *win)
{
    ompi_request_t *request = OBJ_NEW(ompi_request_t);
    OMPI_REQUEST_INIT(request, false);
    request->req_type = OMPI_REQUEST_WIN;
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_status = (ompi_status_public_t){.MPI_SOURCE = MPI_PROC_NULL, .MPI_TAG = MPI_ANY_TAG};
    request->req_mpi_object.win = win;
    request->req_free = free_request;
    OBJ_RETAIN(request);
    return request;
}

void rsamsh_window_request_finish(ompi_request_t *request, int error)
{
    request->req_status.MPI_ERROR = error;
    opal_atomic_wmb();
    ompi_request_complete(request, true);
    OBJ_RELEASE(request);
}
