/* Linked into a program, this file delays the start of each new thread, as a crowded machine does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct start {
    void *(*work)(void *);
    void *argument;
};

static void *start_late(void *given)
{
    struct start start = *(struct start *)given;
    free(given);
    usleep(500000);
    return start.work(start.argument);
}

/* Delays only rsamsh's threads. MPI_Init waits for the launcher's threads, so delaying those would hide the race. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument)
{
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    Dl_info owner;
    if (!dladdr(work, &owner) || !strstr(owner.dli_fname, "_rsamsh.so"))
        return create(thread, attributes, work, argument);
    struct start *start = malloc(sizeof *start);
    *start = (struct start){work, argument};
    return create(thread, attributes, start_late, start);
}
