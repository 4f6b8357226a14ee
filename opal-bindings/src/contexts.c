/* Gives Open MPI's own non-blocking reductions separate tags. See contexts.h. */
#include "contexts.h"

#include <dlfcn.h>

#include "ompi/mca/coll/base/coll_tags.h"

/* The 65,536 tags for context ids lie at the far end of libnbc's range, which the program's own collectives reach only
 * after a billion calls. */
enum { TAGS = 1 << 16, FIRST_TAG = MCA_COLL_BASE_TAG_NONBLOCKING_END + 2 * TAGS };

/* Whether the return address `caller` is in a binding of MPI_Iallreduce, so that the call is the program's and not Open
 * MPI's. dladdr takes tens of microseconds, so each answer is cached in the lowest bit beside its address. libmpi calls
 * from fewer than eight places. */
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
    bool is_found = dladdr(caller, &place) && place.dli_sname && strstr(place.dli_sname, "MPI_Iallreduce");
    if (at < PLACES)
        __atomic_store_n(&answers[at], (uintptr_t)caller << 1 | is_found, __ATOMIC_RELAXED);
    return is_found;
}

int rsamsh_iallreduce(const void *input, void *result, rsamsh_count_t count, ompi_datatype_t *datatype,
                      struct ompi_op_t *op, ompi_communicator_t *communicator, ompi_request_t **request,
                      mca_coll_base_module_t *base)
{
    rsamsh_coll_module_t *module = (rsamsh_coll_module_t *)base;
    bool is_apart = !is_binding(__builtin_return_address(0)) && rsamsh_coll_is_on_all_ranks(module, communicator);
    int32_t programs_tag = communicator->c_nbc_tag;
    if (is_apart)
        communicator->c_nbc_tag = FIRST_TAG - (int32_t)(module->context_reductions++ % TAGS);
    int status = module->previous.coll_iallreduce(input, result, count, datatype, op, communicator, request,
                                                  module->previous.coll_iallreduce_module);
    if (is_apart)
        communicator->c_nbc_tag = programs_tag;
    return status;
}
