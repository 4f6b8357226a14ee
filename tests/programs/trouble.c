/* Linked into another program, this makes the trouble that TROUBLE names: before MPI_Init if that starts
 * with "early-", and else after it. If TROUBLED_RANK is set, the other ranks are spared. */
#include "check.h"
#include "refuse.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

static const char *trouble = "";

static void limit(int resource, rlim_t most)
{
    CHECK(setrlimit(resource, &(struct rlimit){most, most}) == 0, "setrlimit: %m");
}

static rlim_t address_space_in_use(void)
{
    unsigned long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, "%lu", &pages) == 1 && fclose(statm) == 0, "cannot read statm");
    return pages * sysconf(_SC_PAGESIZE);
}

static void ignore(int signal)
{
    (void)signal;
}

/* A handler without SA_RESTART runs in this thread every 200 us. */
static void start_interrupting(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid()};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create: %m");
    timer_settime(timer, 0, &(struct itimerspec){{0, 200000}, {0, 200000}}, NULL);
}

static void make(const char *name)
{
    if (strcmp(name, "seccomp") == 0) {
        refuse(SYS_process_vm_readv, ENOSYS);
        refuse(SYS_process_vm_writev, ENOSYS);
    } else if (strcmp(name, "yama") == 0) {
        /* Yama's stricter levels answer both calls with EPERM. */
        refuse(SYS_process_vm_readv, EPERM);
        refuse(SYS_process_vm_writev, EPERM);
    } else if (strcmp(name, "undumpable") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
    } else if (strcmp(name, "files") == 0) {
        int lowest_free = open("/dev/null", O_RDONLY);
        close(lowest_free);
        limit(RLIMIT_NOFILE, lowest_free);
    } else if (strcmp(name, "file-size") == 0) {
        limit(RLIMIT_FSIZE, 4096);
    } else if (strcmp(name, "address-space") == 0) {
        limit(RLIMIT_AS, address_space_in_use() + (256 << 10));
    } else if (strcmp(name, "memory") == 0) {
        refuse(SYS_fallocate, ENOSPC);
    } else if (strcmp(name, "signals") == 0) {
        start_interrupting();
    }
}

static int is_from_rsamsh(const void *code)
{
    Dl_info place;
    return dladdr(code, &place) && strstr(place.dli_fname, "_rsamsh.so");
}

/* Refuses rsamsh's service thread. RLIMIT_NPROC cannot do that: it does not bind root, and would stop Open MPI's own
 * threads first. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument)
{
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return strcmp(trouble, "early-threads") == 0 && is_from_rsamsh(work) ? EAGAIN
                                                                        : real(thread, attributes, work, argument);
}

/* Names the caller itself as the process at the other end of any socket, as gVisor does. */
int getsockopt(int socket, int level, int name, void *value, socklen_t *length)
{
    int status = syscall(SYS_getsockopt, socket, level, name, value, length);
    if (strcmp(trouble, "early-credentials") == 0 && status == 0 && level == SOL_SOCKET && name == SO_PEERCRED)
        ((struct ucred *)value)->pid = getpid();
    return status;
}

/* The start of a pmix_value_t that holds bytes. */
struct value {
    uint16_t type;
    char *bytes;
};

/* Makes this rank's address look like that of a later release. */
int PMIx_Put(uint8_t scope, const char *key, struct value *value)
{
    void *library = dlopen("libpmix.so.2", RTLD_LAZY);
    int (*real)(uint8_t, const char *, void *) = dlsym(library, "PMIx_Put");
    if (strcmp(trouble, "early-version") == 0 && strcmp(key, "btl.rsamsh.address") == 0)
        value->bytes[0] = 99;
    return real(scope, key, value);
}

/* Waits until every rank has its fault, so that no rank connects to a peer before that. Each rank makes a folder,
 * which needs no file descriptor. */
static void meet_without_mpi(void)
{
    char name[32];
    PMPI_Comm_rank(WORLD, &rank);
    PMPI_Comm_size(WORLD, &ranks);
    snprintf(name, sizeof name, "ready-%d", rank);
    CHECK(mkdir(name, 0700) == 0, "mkdir: %m");
    for (int other = 0; other < ranks; other++) {
        snprintf(name, sizeof name, "ready-%d", other);
        while (access(name, F_OK) != 0)
            usleep(1000);
    }
}

/* Ends the interruptions with MPI, since stdio drops a line whose write is interrupted. */
int MPI_Finalize(void)
{
    int status = PMPI_Finalize();
    signal(SIGUSR1, SIG_IGN);
    return status;
}

int MPI_Init(int *count, char ***arguments)
{
    const char *only = getenv("TROUBLED_RANK");
    if (!only || strcmp(only, getenv("OMPI_COMM_WORLD_RANK")) == 0)
        trouble = getenv("TROUBLE");
    /* This drops the capabilities with which root could read any process's memory anyway. Threads that start later
     * inherit that. */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct rights[2];
    syscall(SYS_capget, &header, rights);
    rights[0].effective &= ~(1u << CAP_SYS_PTRACE);
    rights[0].permitted &= ~(1u << CAP_SYS_PTRACE);
    syscall(SYS_capset, &header, rights);

    if (strncmp(trouble, "early-", 6) == 0)
        make(trouble + 6);
    int status = PMPI_Init(count, arguments);
    make(trouble);
    meet_without_mpi();
    return status;
}
