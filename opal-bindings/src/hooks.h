/* Wrappers around entries in libmpi's tables of functions, which learn what libmpi tells no BTL: whether a thread is
 * blocked, and which other jobs are connected. Without libmpi they do nothing. */
#ifndef RSAMSH_HOOKS_H
#define RSAMSH_HOOKS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kind of an accumulate's elements, of which the BTL interface tells only the size. */
enum rsamsh_element { RSAMSH_UNKNOWN, RSAMSH_SIGNED, RSAMSH_UNSIGNED, RSAMSH_COMPLEX };

/* The kind of call that runs progress: one that must return soon, such as MPI_Test; a blocking call of Open MPI's; or a
 * wait in rsamsh's own code. */
enum rsamsh_caller { RSAMSH_TEST, RSAMSH_OPEN_MPI_WAIT, RSAMSH_OWN_WAIT };

/* What a send, a receive or a probe names. The rank and the tag may be MPI's wildcards. */
struct rsamsh_envelope {
    uint32_t context;
    int rank, tag;
    bool is_send;
};

/* What a blocking call of Open MPI's waits for: some requests, or else the message with `envelope` if it has one. */
struct rsamsh_wait {
    struct ompi_request_t **requests;
    size_t count;
    bool needs_any, has_envelope;
    struct rsamsh_envelope envelope;
    /* These are rsamsh's times for the wait, which start as zeros. */
    uint64_t times[2];
};

/* What is known about the MPI call that a thread is in. There is one for each thread if Open MPI uses threads, and
 * otherwise one for the process. */
struct rsamsh_call {
    enum rsamsh_caller caller;
    enum rsamsh_element element;
    /* This is set while `caller` is RSAMSH_OPEN_MPI_WAIT. */
    struct rsamsh_wait *wait;
    /* In a job that is profiled, the return address of the last non-blocking collective's wrapper. */
    const void *origin;
};
struct rsamsh_call *rsamsh_current_call(void);

/* Wraps the blocking calls of the selected PML, so that they set `caller`. Returns whether it could also arrange to
 * call `joined` at least once for each other job in a new communicator, and `freed` when a communicator ends. */
bool rsamsh_hook_pml(void (*joined)(const void *communicator, uint32_t job), void (*freed)(const void *communicator));
void rsamsh_unhook_pml(void);
#endif
