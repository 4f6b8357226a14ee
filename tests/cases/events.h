/* Lets a program wait for events instead of for a time. An event is a note (a file) that another rank leaves outside
 * MPI, or one of rsamsh's counters reaching a value. */
#ifndef EVENTS_H
#define EVENTS_H

#include "check.h"

static inline void announce(const char *note)
{
    FILE *file = fopen(note, "w");
    CHECK(file && fclose(file) == 0, "cannot write %s: %m", note);
}

static inline void await(const char *note)
{
    while (access(note, F_OK) != 0)
        usleep(1000);
}

typedef struct {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
} Counter;

/* Opens the MPI_T variable `name`. The counter starts at 0, and any thread may read it. */
static inline Counter start_counting(const char *name)
{
    Counter counter;
    int provided, index, count;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    MPI_T_pvar_session_create(&counter.session);
    CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS &&
              MPI_T_pvar_handle_alloc(counter.session, index, NULL, &counter.handle, &count) == MPI_SUCCESS,
          "there is no counter %s", name);
    return counter;
}

static inline unsigned long long counted(Counter counter)
{
    unsigned long long count;
    CHECK(MPI_T_pvar_read(counter.session, counter.handle, &count) == MPI_SUCCESS, "cannot read a counter");
    return count;
}

static inline void await_count(Counter counter, unsigned long long least)
{
    while (counted(counter) < least)
        usleep(1000);
}

static inline void stop_counting(Counter counter)
{
    MPI_T_pvar_session_free(&counter.session);
    MPI_T_finalize();
}

#endif
