/* usage: hangs KIND
 * Hangs in one of many ways, until it is ended. The kinds from `slow` on only look as if they did, and end by themselves.
 * Every message holds the word SECRET, which no report may show. */
// cores: shared
#include "check.h"

#include <pthread.h>
#include <signal.h>

enum { LONG = 1 << 20, PAUSE = 5 };

static char data[LONG] = "SECRET";
static int other;
static MPI_Request requests[2];
static MPI_Win win;

static void receive(int from, int tag) { MPI_Recv(data, 8, MPI_CHAR, from, tag, WORLD, MPI_STATUS_IGNORE); }
static void send(int to, int tag) { MPI_Send(data, 8, MPI_CHAR, to, tag, WORLD); }

static void compute(void)
{
    for (volatile unsigned turns = 0;; turns++) {}
}

static void open_window(void)
{
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_name(win, "field");
}

static MPI_Group group_of(int first, int last)
{
    MPI_Group all, some;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{first, last, 1}}, &some);
    return some;
}

static void tag(void)
{
    if (rank == 0)
        send(1, 7);
    receive(other, 8);
}

static void sends(void) { MPI_Send(data, LONG, MPI_CHAR, other, 3, WORLD); }
static void ring(void) { receive((rank + 1) % ranks, 1); }

static void communicator(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "a\033[2J\nb");
    if (rank == 0)
        MPI_Ssend(data, 8, MPI_CHAR, 1, 5, WORLD);
    MPI_Recv(data, 8, MPI_CHAR, 1, 5, reversed, MPI_STATUS_IGNORE);
}

static void any_source(void)
{
    if (rank == 0)
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    rank == 1 ? receive(0, 2) : compute();
}

static void wait_any(void)
{
    int index;
    for (int at = 0; at < 2; at++)
        MPI_Irecv(data + 8 * at, 8, MPI_CHAR, other, at, WORLD, &requests[at]);
    rank == 0 ? MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE) : MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void finalize(void)
{
    if (rank == 1)
        receive(0, 4);
    MPI_Finalize();
}

static void barrier(void)
{
    for (int round = 0; round < 20; round++)
        MPI_Barrier(WORLD);
    rank == 2 ? compute() : rank == 4 ? (void)pause() : (void)MPI_Barrier(WORLD);
}

static void broadcast(void) { rank == 2 ? receive(0, 6) : (void)MPI_Bcast(data, 8, MPI_CHAR, 2, WORLD); }

static void other_collective(void)
{
    if (rank == 0)
        MPI_Barrier(WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void duplicate(void)
{
    MPI_Comm copy;
    rank == 1 ? receive(2, 0) : (void)MPI_Comm_dup(WORLD, &copy);
}

static void locks(void)
{
    open_window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win);
}

/* The last rank holds the lock of the first, and is stopped. */
static void holder(void)
{
    open_window();
    if (rank == ranks - 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Barrier(WORLD);
    rank == ranks - 1 ? raise(SIGSTOP) : rank == 1 ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win) : pause();
}

static void fence(void)
{
    open_window();
    MPI_Win_fence(0, win);
    rank == 1 ? MPI_Barrier(WORLD) : MPI_Win_fence(0, win);
}

/* Rank 0 exposes its window to ranks 1 and 2. Rank 1 completes, and rank 2 wants a post from rank 1. */
static void epochs(void)
{
    open_window();
    if (rank == 0) {
        MPI_Win_post(group_of(1, 2), 0, win);
        MPI_Win_wait(win);
    }
    MPI_Win_start(group_of(rank - 1, rank - 1), 0, win);
    MPI_Put(data, 8, MPI_CHAR, rank - 1, 0, 8, MPI_CHAR, win);
    MPI_Win_complete(win);
    compute();
}

static void partitions(void)
{
#if OMPI_MAJOR_VERSION >= 5
    MPI_Precv_init(data, 2, 4, MPI_CHAR, other, 9, WORLD, MPI_INFO_NULL, requests);
    MPI_Start(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
#endif
}

/* The launcher is stopped first, or it would end the other rank. */
static void death(void)
{
    if (rank == 0)
        receive(1, 0);
    kill(getppid(), SIGSTOP);
    raise(SIGKILL);
}

static void polling(void)
{
    MPI_Irecv(data, 8, MPI_CHAR, other, 2, WORLD, requests);
    for (int is_done = 0; rank == 0 && !is_done;)
        MPI_Test(requests, &is_done, MPI_STATUS_IGNORE);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void *receive_in_thread(void *tag)
{
    receive(other, (int)(intptr_t)tag);
    return NULL;
}

static void threads(void)
{
    pthread_t both[2];
    for (intptr_t at = 0; at < 2; at++)
        pthread_create(&both[at], NULL, receive_in_thread, (void *)at);
    pthread_join(both[0], NULL);
}

/* Ranks 0 and 1 share a host, and so do ranks 2 and 3. */
static void remote(void) { rank < 2 ? receive(rank + 1, 1) : (void)pause(); }

static void talking(void)
{
    for (;;)
        MPI_Barrier(WORLD);
}

static void slow(void)
{
    if (rank == 1)
        sleep(PAUSE);
}

static void *send_late(void *unused)
{
    sleep(PAUSE);
    send(1, 0);
    return unused;
}

static void late_thread(void)
{
    pthread_t thread;
    if (rank == 0)
        pthread_create(&thread, NULL, send_late, NULL);
    receive(other, 0);
    rank == 0 ? (void)pthread_join(thread, NULL) : send(0, 0);
}

static void gives_up(void)
{
    int is_found;
    for (double end = MPI_Wtime() + PAUSE; rank == 0 && MPI_Wtime() < end;)
        MPI_Iprobe(1, 0, WORLD, &is_found, MPI_STATUS_IGNORE);
}

static void add_slowly(void *in, void *sum, int *count, MPI_Datatype *type)
{
    (void)in, (void)sum, (void)count, (void)type;
    sleep(PAUSE);
}

static void slow_operation(void)
{
    MPI_Op operation;
    MPI_Op_create(add_slowly, 1, &operation);
    MPI_Reduce(data, data + 8, 1, MPI_INT, operation, 1, WORLD);
}

int main(int count, char **arguments)
{
#define KIND(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {KIND(tag), KIND(sends), KIND(ring), KIND(communicator), KIND(any_source), KIND(wait_any),
                 KIND(finalize), KIND(barrier), KIND(broadcast), KIND(other_collective), KIND(duplicate), KIND(locks),
                 KIND(holder), KIND(fence), KIND(epochs), KIND(partitions), KIND(death), KIND(polling), KIND(threads),
                 KIND(remote), KIND(talking), KIND(slow), KIND(late_thread), KIND(gives_up), KIND(slow_operation)};
    int level;
    MPI_Init_thread(NULL, NULL, strstr(arguments[count - 1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    other = rank ^ 1;
    for (int at = 0; at < COUNT(kinds); at++) {
        if (strcmp(kinds[at].name, arguments[1]) == 0)
            kinds[at].run();
    }
    return finish("hangs");
}
