/* Wrappers around the BTLs, which keep ob1 from writing past the end of a receive buffer that is too short. It asks
 * for the whole of a long message by a get or a put, and raises MPI_ERR_TRUNCATE only afterwards. */

/* For all BTLs that have started. It is never undone, as the plugin is never unloaded. */
void rsamsh_guard_receives(void);
