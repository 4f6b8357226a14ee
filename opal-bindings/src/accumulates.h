/* Wrappers around osc/rdma's accumulates. They keep it from doing by a BTL's atomics those that it gets wrong that way,
 * so that it gets, combines and puts them under its lock. On 4.1 they also note the elements for rsamsh's BTL. */

/* For the windows that are made from now on. It is never undone, as the plugin is never unloaded. */
void rsamsh_hook_accumulates(void);
