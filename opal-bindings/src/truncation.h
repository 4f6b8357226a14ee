/* Wrappers around every BTL's get and send, which keep ob1 from writing past the end of a receive buffer that is too
 * short. ob1 fetches the whole of a long message by a get or a put, and raises MPI_ERR_TRUNCATE only afterwards. */

/* Wraps all BTLs that have started. There is no undoing, since the plugin is never unloaded. */
void rsamsh_guard_receives(void);
