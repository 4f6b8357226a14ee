/* Tells Open MPI's own non-blocking reductions from the program's. See contexts.h. */
#include "contexts.h"
#include "hooks.h"

#include <dlfcn.h>

/* This symbol of libmpi is weak, since a program may load OPAL without libmpi. */
#pragma weak ompi_mpi_int

/* Whether the return address `caller` is in a binding of MPI_Iallreduce, so that the call is the program's and not Open
 * MPI's. dladdr takes tens of microseconds, so each answer is cached in the lowest bit beside its address. libmpi calls
 * from fewer than eight places. In a static program the bindings have no names, and every call counts as its own. */
static bool is_binding(const void *caller)
{
    enum { PLACES = 8 };
    static uintptr_t answers[PLACES];
    int at = 0;
    for (uintptr_t answer; at < PLACES && (answer = __atomic_load_n(&answers[at], __ATOMIC_RELAXED)) != 0; at++) {
        if (answer >> 1 == (uintptr_t)caller)
            return answer & 1;
    }
    Dl_info place;
    bool is_found = dlsym(RTLD_DEFAULT, "PMPI_Iallreduce") == NULL ||
                    (dladdr(caller, &place) && place.dli_sname && strstr(place.dli_sname, "MPI_Iallreduce"));
    if (at < PLACES)
        __atomic_store_n(&answers[at], (uintptr_t)caller << 1 | is_found, __ATOMIC_RELAXED);
    return is_found;
}

int rsamsh_iallreduce(const void *input, void *result, rsamsh_count_t count, ompi_datatype_t *datatype,
                      struct ompi_op_t *op, ompi_communicator_t *communicator, ompi_request_t **request,
                      mca_coll_base_module_t *base)
{
    const rsamsh_coll_callbacks_t *callbacks = ((rsamsh_coll_module_t *)base)->callbacks;
    const void *origin = rsamsh_current_call()->origin ?: __builtin_return_address(0);
    bool is_for_context = count == 1 && datatype == MPI_INT && !is_binding(origin);
    return (is_for_context ? callbacks->reduce_context : callbacks->iallreduce)(input, result, count, datatype, op,
                                                                                communicator, request, base);
}
