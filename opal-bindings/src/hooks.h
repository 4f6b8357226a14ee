/* Wrappers around entries in libmpi's tables of functions. They learn what no BTL is told. Where there is
 * no libmpi, they do nothing. */
#include <stdbool.h>
#include <stdint.h>

/* What the elements of an accumulate are, as far as their size does not say. */
enum rsamsh_element { RSAMSH_UNKNOWN, RSAMSH_SIGNED, RSAMSH_UNSIGNED, RSAMSH_COMPLEX };

/* What a thread is in the middle of. */
struct rsamsh_call {
    /* How many calls that return only once a message has come or gone. */
    unsigned waits;
    enum rsamsh_element element;
};
struct rsamsh_call *rsamsh_current_call(void);

/* Counts the waits of the PML that has been selected. Returns whether it also calls `joined` at least once
 * for each other job in a new communicator, and `freed` at the end of each communicator. */
bool rsamsh_hook_pml(void (*joined)(const void *communicator, uint32_t job), void (*freed)(const void *communicator));
void rsamsh_unhook_pml(void);

/* Notes the elements of osc/rdma's accumulates, where it leaks memory for each that a BTL declines. */
void rsamsh_hook_accumulates(void);
