/* Wrappers around entries in libmpi's tables of functions, which learn what libmpi tells no BTL: whether a thread is
 * blocked, and which other jobs are connected. Without libmpi they do nothing. */
#include <stdbool.h>
#include <stdint.h>

/* The kind of an accumulate's elements, of which the BTL interface tells only the size. */
enum rsamsh_element { RSAMSH_UNKNOWN, RSAMSH_SIGNED, RSAMSH_UNSIGNED, RSAMSH_COMPLEX };

/* The kind of call that runs progress: one that must return soon, such as MPI_Test; a blocking call of Open MPI's; or a
 * wait in rsamsh's own code. */
enum rsamsh_caller { RSAMSH_TEST, RSAMSH_OPEN_MPI_WAIT, RSAMSH_OWN_WAIT };

/* What is known about the MPI call that a thread is in. There is one for each thread if Open MPI uses threads, and
 * otherwise one for the process. */
struct rsamsh_call {
    enum rsamsh_caller caller;
    enum rsamsh_element element;
};
struct rsamsh_call *rsamsh_current_call(void);

/* Wraps the blocking calls of the selected PML, so that they set `caller`. Returns whether it could also arrange to
 * call `joined` at least once for each other job in a new communicator, and `freed` when a communicator ends. */
bool rsamsh_hook_pml(void (*joined)(const void *communicator, uint32_t job), void (*freed)(const void *communicator));
void rsamsh_unhook_pml(void);
