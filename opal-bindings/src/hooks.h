/* Wrappers around entries in libmpi's tables of functions. They learn what no BTL is told. Where there is
 * no libmpi, they do nothing. */
#include <stdbool.h>
#include <stdint.h>

/* What the elements of an accumulate are, as far as their size does not say. */
enum rsamsh_element { RSAMSH_UNKNOWN, RSAMSH_SIGNED, RSAMSH_UNSIGNED, RSAMSH_COMPLEX };

/* Who runs progress: a call that may return without news, one of Open MPI's waits, or rsamsh's own wait. */
enum rsamsh_caller { RSAMSH_TEST, RSAMSH_OPEN_MPI_WAIT, RSAMSH_OWN_WAIT };

/* What a thread is in the middle of. */
struct rsamsh_call {
    enum rsamsh_caller caller;
    enum rsamsh_element element;
};
struct rsamsh_call *rsamsh_current_call(void);

/* Marks the waits of the PML that has been selected. Returns whether it also calls `joined` at least once
 * for each other job in a new communicator, and `freed` at the end of each communicator. */
bool rsamsh_hook_pml(void (*joined)(const void *communicator, uint32_t job), void (*freed)(const void *communicator));
void rsamsh_unhook_pml(void);
