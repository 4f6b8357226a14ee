/* Keeps a process's machine and node, the faults that SCIF_STANDIN_FAULTS asks for, and the counts of its calls. */
#include "standin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char folder[PATH_MAX];
uint16_t own_node;
long faults[FAULTS];
atomic_long ledger[ENTRIES];

static const char *const fault_names[FAULTS] = {"seed",   "refuse", "short", "interrupt", "register",
                                                "pinned", "die",    "lose",  "absent"};
static const char *const entry_names[ENTRIES] = {"connects", "registers", "unregisters",
                                                 "maps",     "unmaps",    "reads",
                                                 "writes",   "waits",     "abandoned"};

void violation(const char *what)
{
    fprintf(stderr, "SCIF stand-in: %s\n", what);
    abort();
}

unsigned roll(unsigned sides)
{
    static atomic_ulong rolls;
    uint64_t bits = (++rolls + (faults[SEED] * NODES + own_node) * 1000003) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
    return (bits >> 32) % sides;
}

bool strikes(enum fault fault)
{
    return faults[fault] > 0 && roll(100) < faults[fault];
}

static int open_in_folder(const char *name, int number, int flags)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s-%d", folder, name, number);
    return open(path, flags | O_CLOEXEC, 0600);
}

bool is_lost(uint16_t node)
{
    int mark = faults[LOSE] ? open_in_folder("lost", node, O_RDONLY) : -1;
    return node >= NODES || (mark >= 0 && close(mark) == 0);
}

void note_transfer(void)
{
    static atomic_long transfers;
    long count = ++transfers;
    if (count == faults[DIE])
        raise(SIGKILL);
    if (count == faults[LOSE])
        close(open_in_folder("lost", own_node, O_WRONLY | O_CREAT));
}

void start_thread(void *(*work)(void *))
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, work, NULL) != 0)
        violation("no thread could be started");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void *watch_nodes(void *unused)
{
    for (;;) {
        usleep(20000);
        cut_off_lost_nodes();
    }
    return unused;
}

__attribute__((constructor)) static void read_environment(void)
{
    Dl_info self;
    if (!dladdr(folder, &self) || !realpath(self.dli_fname, folder))
        violation("the library cannot find its own file");
    *strrchr(folder, '/') = 0;
    const char *node = getenv("SCIF_STANDIN_NODE"), *list = getenv("SCIF_STANDIN_FAULTS");
    own_node = node ? atoi(node) : 0;
    while (list && *list) {
        char name[16];
        long value;
        int len, at = 0;
        if (sscanf(list, "%15[a-z]=%ld%n", name, &value, &len) != 2)
            violation("SCIF_STANDIN_FAULTS is not a list of NAME=NUMBER");
        while (strcmp(name, fault_names[at]) != 0)
            if (++at == FAULTS)
                violation("SCIF_STANDIN_FAULTS names an unknown fault");
        faults[at] = value;
        list += len + (list[len] == ',');
    }
    if (faults[LOSE])
        start_thread(watch_nodes);
}

__attribute__((destructor)) static void write_ledger(void)
{
    int file = open_in_folder("ledger", getpid(), O_WRONLY | O_CREAT | O_TRUNC);
    for (int at = 0; file >= 0 && at < ENTRIES; at++)
        dprintf(file, "%s=%ld\n", entry_names[at], ledger[at]);
    close(file);
}

int scif_get_nodeIDs(uint16_t *nodes, int len, uint16_t *self)
{
    if (faults[ABSENT])
        FAIL(ENOENT);
    int online = 0;
    for (uint16_t node = 0; node < NODES; node++)
        if (!is_lost(node) && online++ < len)
            nodes[online - 1] = node;
    *self = own_node;
    return online;
}
