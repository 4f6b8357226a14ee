/* Prints by how much each of rsamsh's MPI_T variables grows on rank 0 over some known traffic. Meanwhile a
 * thread that makes no MPI call samples one, as a profiler would. */
// ranks: 2
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MESSAGES = 5000, PUTS = 30, GETS = 20, ATOMICS = 10, MOST = 64 };

static const char prefix[] = "btl_rsamsh_";
static MPI_T_pvar_session session;
static MPI_T_pvar_handle handles[MOST];
static char names[MOST][128];
static int found;
static atomic_int is_over;

static void find_variables(void)
{
    int total;
    MPI_T_pvar_get_num(&total);
    MPI_T_pvar_session_create(&session);
    for (int index = 0; index < total && found < MOST; index++) {
        char help[256];
        int name_length = sizeof names[0], help_length = sizeof help;
        int verbosity, class, binding, is_read_only, is_continuous, is_atomic, count;
        MPI_Datatype type;
        MPI_T_enum values;
        if (MPI_T_pvar_get_info(index, names[found], &name_length, &verbosity, &class, &type, &values, help,
                                &help_length, &binding, &is_read_only, &is_continuous, &is_atomic) != MPI_SUCCESS ||
            strncmp(names[found], prefix, strlen(prefix)) != 0)
            continue;
        CHECK(class == MPI_T_PVAR_CLASS_COUNTER && type == MPI_UNSIGNED_LONG_LONG && is_read_only &&
                  is_continuous && binding == MPI_T_BIND_NO_OBJECT && help_length > 10,
              "%s is described wrongly", names[found]);
        CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handles[found], &count) == MPI_SUCCESS && count == 1,
              "%s has no handle", names[found]);
        found++;
    }
}

static unsigned long long value(int variable)
{
    unsigned long long count;
    CHECK(MPI_T_pvar_read(session, handles[variable], &count) == MPI_SUCCESS, "cannot read %s", names[variable]);
    return count;
}

static void *sample(void *unused)
{
    for (unsigned long long last = 0; !is_over; usleep(50)) {
        unsigned long long now = value(0);
        CHECK(now >= last, "%s went back", names[0]);
        last = now;
    }
    return unused;
}

int main(void)
{
    int provided;
    start();
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    long word = 0, one = 1, old, *cell = zeroed(sizeof *cell);
    MPI_Win window;
    MPI_Win_create(cell, sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    MPI_Barrier(WORLD);
    find_variables();
    CHECK(found > 0, "there are no variables");

    pthread_t sampler;
    pthread_create(&sampler, NULL, sample, NULL);
    for (int round = 0; round < MESSAGES; round++)
        MPI_Sendrecv(&one, 1, MPI_LONG, !rank, 0, &word, 1, MPI_LONG, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    for (int round = 0; rank == 0 && round < PUTS + GETS + ATOMICS; round++) {
        if (round < PUTS)
            MPI_Put(&one, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
        else if (round < PUTS + GETS)
            MPI_Get(&word, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
        else
            MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
    }
    is_over = 1;
    pthread_join(sampler, NULL);
    for (int variable = 0; rank == 0 && variable < found; variable++)
        printf("%s=%llu\n", names[variable] + strlen(prefix), value(variable));

    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return finish("performance_variables");
}
