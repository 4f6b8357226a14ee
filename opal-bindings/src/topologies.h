/* Works around a race in Open MPI, which opens its topology framework in the first call that makes a topology, without a
 * lock. Two threads that make their first topologies at once can crash. */

/* Opens that framework now, if the program has asked for threads. Open MPI closes it as usual. */
void rsamsh_open_topologies(void);
