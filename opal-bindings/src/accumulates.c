/* Keeps osc/rdma from using atomics where it gets them wrong. See accumulates.h. */
#include "accumulates.h"
#include "hooks.h"
#include "pml.h"
#include "selection.h"
#include "reduction.h"
#include "wrappers.h"

#include <malloc.h>
#include <pthread.h>

#include "ompi/mca/osc/base/base.h"
#include "ompi/win/win.h"

/* These symbols of libmpi are weak, since a program may load OPAL without libmpi. */
#pragma weak ompi_communicator_t_class
#pragma weak ompi_group_t_class
#pragma weak ompi_osc_base_framework
#pragma weak ompi_win_t_class

/* osc/rdma uses atomics for at most osc_rdma_network_max_amo elements, so a limit of 0 turns them off. These locate
 * that MCA parameter, and the copy of it inside each window's module (0 until it has been found). */
static unsigned long *limit_setting;
static size_t limit_offset;

/* The datatypes of one accumulate call, and its count at the target. A buffer that the call lacks has a null type. */
struct types {
    MPI_Datatype origin, result, target;
    size_t count;
};

static bool is_derived(MPI_Datatype type)
{
    return type != NULL && !(type->super.flags & OMPI_DATATYPE_FLAG_PREDEFINED);
}

/* Returns the kind of the elements of `type`. Only integers of 4 or 8 bytes and complex floats reach a BTL's atomics,
 * so all others are RSAMSH_UNKNOWN. */
static enum rsamsh_element element_of(MPI_Datatype type)
{
    if (is_derived(type))
        type = rsamsh_single_predefined(type);
    if (type == NULL || !(type->super.flags & OMPI_DATATYPE_FLAG_DATA_INT) ||
        (type->super.size != 4 && type->super.size != 8))
        return RSAMSH_UNKNOWN;
    switch (rsamsh_classify(type).class) {
    case RSAMSH_CLASS_SIGNED: return RSAMSH_SIGNED;
    case RSAMSH_CLASS_UNSIGNED: return RSAMSH_UNSIGNED;
    case RSAMSH_CLASS_COMPLEX: return RSAMSH_COMPLEX;
    default: return RSAMSH_UNKNOWN;
    }
}

/* Whether osc/rdma would get this call wrong if it used atomics for up to `limit` elements. */
static bool fails_by_atomics(struct types types, enum rsamsh_element element, enum rsamsh_op op, size_t limit)
{
    /* From 5.0 on, Open MPI's emulation of atomics across hosts does logical operations bit by bit, and treats all
     * integers as signed. */
    if (OPAL_MAJOR_VERSION >= 5)
        return (op >= RSAMSH_OP_LAND && op <= RSAMSH_OP_LXOR) ||
               ((op == RSAMSH_OP_MAX || op == RSAMSH_OP_MIN) && element != RSAMSH_SIGNED);
    /* When 4.1 cuts a fetching call into pieces, it unpacks the result from past the end of the fetched values. */
    if (types.result != NULL)
        return is_derived(types.origin) || is_derived(types.result) || is_derived(types.target) || types.count > limit;
    /* 4.1 leaks a buffer whenever the BTL lacks the atomic. */
    return element == RSAMSH_UNKNOWN || op == RSAMSH_OP_PROD || op >= RSAMSH_OP_MAXLOC;
}

/* Records the kind of the elements, and turns the window's atomics off if this call needs that. Returns the limit for
 * end() to restore, or 0 to restore nothing. */
static unsigned long begin(MPI_Win win, struct types types, MPI_Op handle)
{
    unsigned long *limit = (unsigned long *)((char *)win->w_osc_module + limit_offset), before = *limit;
    enum rsamsh_element element = element_of(types.target);
    enum rsamsh_op op = rsamsh_op_of(handle);
    /* MPI_NO_OP ignores its origin arguments, so that type may be invalid and must not be read. */
    if (op == RSAMSH_OP_NO_OP)
        types.origin = NULL;
    /* From 5.0 on, this thread may serve other ranks' atomics during the call, and they must not be given this call's
     * kind of elements. */
    if (OPAL_MAJOR_VERSION < 5)
        rsamsh_current_call()->element = element;
    if (limit_offset == 0 || !fails_by_atomics(types, element, op, before))
        return 0;
    *limit = 0;
    /* osc/rdma sizes a buffer by the limit and then reads the limit again. Raising it during another thread's call
     * would overrun that buffer, so with threads it stays 0. */
    return opal_uses_threads ? 0 : before;
}

static int end(MPI_Win win, unsigned long limit, int status)
{
    rsamsh_current_call()->element = RSAMSH_UNKNOWN;
    if (limit != 0)
        *(unsigned long *)((char *)win->w_osc_module + limit_offset) = limit;
    return status;
}

/* Each row of ACCUMULATES gives an entry of an osc module, its parameters, its arguments, and the datatypes of its
 * origin and result buffers. */
#define ORIGIN const void *a, rsamsh_count_t b, MPI_Datatype origin
#define RESULT void *c, rsamsh_count_t d, MPI_Datatype result
#define TARGET int e, ptrdiff_t f, rsamsh_count_t count, MPI_Datatype type, MPI_Op op, MPI_Win win
#define TO_TARGET e, f, count, type, op, win
#define ACCUMULATES(X)                                                                                             \
    X(*module, osc_accumulate, (ORIGIN, TARGET), (a, b, origin, TO_TARGET), origin, NULL)                          \
    X(*module, osc_raccumulate, (ORIGIN, TARGET, MPI_Request *h), (a, b, origin, TO_TARGET, h), origin, NULL)      \
    X(*module, osc_get_accumulate, (ORIGIN, RESULT, TARGET), (a, b, origin, c, d, result, TO_TARGET), origin,      \
      result)                                                                                                      \
    X(*module, osc_rget_accumulate, (ORIGIN, RESULT, TARGET, MPI_Request *h),                                      \
      (a, b, origin, c, d, result, TO_TARGET, h), origin, result)                                                  \
    X(*module, osc_fetch_and_op, (const void *a, void *b, MPI_Datatype type, int c, ptrdiff_t d, MPI_Op op,        \
                                  MPI_Win win), (a, b, type, c, d, op, win), type, type)

/* The count of MPI_Fetch_and_op, which has no such parameter. In the other wrappers a parameter hides this constant. */
enum { count = 1 };

#define WRAPPER(table, entry, parameters, arguments, origin, result)                 \
    static int(*inner_##entry) parameters;                                           \
    static int outer_##entry parameters                                              \
    {                                                                                \
        unsigned long limit = begin(win, (struct types){origin, result, type, count}, op); \
        return end(win, limit, inner_##entry arguments);                             \
    }
ACCUMULATES(WRAPPER)

static bool spans_hosts(const ompi_group_t *group)
{
    for (int rank = 0; rank < group->grp_proc_count; rank++) {
        ompi_proc_t *proc = group->grp_proc_pointers[rank];
        if (ompi_proc_is_sentinel(proc) || !OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags))
            return true;
    }
    return false;
}

/* No installed header defines osc/rdma's module, so the offset of its limit is unknown. While a window is being made,
 * the MCA parameter holds MARK instead, and outer_osc_select searches the new module for that value. */
static const unsigned long MARK = 0x7273616d7368a701;

/* Adds `change` to the number of threads that are making a window, and keeps MARK in the parameter while there are any.
 * Returns the parameter's real value. */
static unsigned long count_makers(int change)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long real;
    static int makers;
    pthread_mutex_lock(&mutex);
    unsigned long value = real = makers == 0 ? *limit_setting : real;
    makers += change;
    *limit_setting = makers > 0 ? MARK : real;
    pthread_mutex_unlock(&mutex);
    return value;
}

static ompi_osc_base_component_select_fn_t inner_osc_select;

/* Has osc/rdma make a window, finds and restores the limit in its module, and wraps the module's accumulates. */
static int outer_osc_select(MPI_Win win, void **base, size_t size, rsamsh_unit_t unit, MPI_Comm communicator,
                            opal_info_t *info, int flavor, int *model)
{
    count_makers(1);
    int status = inner_osc_select(win, base, size, unit, communicator, info, flavor, model);
    unsigned long limit = count_makers(-1);
    if (status != OMPI_SUCCESS)
        return status;
    ompi_osc_base_module_t *module = win->w_osc_module;
    unsigned long *words = (unsigned long *)module;
    for (size_t at = sizeof *module / sizeof *words; at < malloc_usable_size(module) / sizeof *words; at++) {
        if (words[at] == MARK) {
            words[at] = limit, limit_offset = at * sizeof *words;
            break;
        }
    }
    if (OPAL_MAJOR_VERSION < 5 || spans_hosts(communicator->c_local_group)) {
        ACCUMULATES(HOOK)
    }
    return status;
}

void rsamsh_hook_accumulates(void)
{
    static unsigned long unused;
    mca_base_component_list_item_t *item;
    if (&ompi_osc_base_framework == NULL || !FITS(ompi_win_t) || !GROUPS_FIT ||
        !mca_base_framework_is_open(&ompi_osc_base_framework))
        return;
    limit_setting = (unsigned long *)rsamsh_parameter("osc_rdma_network_max_amo") ?: &unused;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components, mca_base_component_list_item_t) {
        if (strcmp(item->cli_component->mca_component_name, "rdma") == 0)
            HOOK(*(ompi_osc_base_component_t *)item->cli_component, osc_select)
    }
}
