/* What a rank needs of libmpi to say what it waits for: the names of its objects, and the envelopes of ob1's requests. */
#include "hooks.h"
#include "libmpi.h"

#include "ompi/win/win.h"

/* Returns the communicator with this context id. It is null if there is none, or if its members cannot be read. */
ompi_communicator_t *rsamsh_communicator_at(uint32_t context);
/* Return the name that the program or MPI has given, or null. */
const char *rsamsh_communicator_name(const ompi_communicator_t *communicator);
const char *rsamsh_window_name(const ompi_win_t *win);
/* Stores the envelope of `request`, and returns true, if it is a send or a receive of ob1's. */
bool rsamsh_envelope_in_ob1(const ompi_request_t *request, struct rsamsh_envelope *envelope);
/* Whether the program has MPI_THREAD_MULTIPLE, so that one thread may call MPI while another waits in it. */
bool rsamsh_is_thread_multiple(void);
