/* Works around the accumulates that osc/rdma gets wrong when it does them with a BTL's atomics. For those calls,
 * wrappers make it get, combine and put the data under its lock instead. On 4.1 they also record the kind of the
 * elements for rsamsh's BTL. */

/* Wraps the accumulates of the osc/rdma windows that are made after this call. There is no undoing, since the plugin is
 * never unloaded. */
void rsamsh_hook_accumulates(void);
