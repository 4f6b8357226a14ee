/* The stand-in is as unforgiving as its README says. This runs as node 0, and starts itself as node 1. */
#include "scif.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, LONG = 64 * PAGE, BOTH = SCIF_PROT_READ | SCIF_PROT_WRITE };

#define FAILS(call, code) assert((call) == -1 && errno == (code))

static char *pages(size_t len)
{
    int file = memfd_create("pages", 0);
    assert(ftruncate(file, len) == 0);
    return mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void wait_for_turn(int epd)
{
    assert(scif_recv(epd, &(char){0}, 1, SCIF_BLOCK) == 1);
}

static void card(int told)
{
    int epd = scif_open(), second = scif_open();
    FAILS(scif_connect(epd, &(struct scif_portID){0, 2000}), ECONNREFUSED);
    FAILS(scif_connect(epd, &(struct scif_portID){9, SCIF_PORT_RSVD}), ENODEV);
    assert(scif_connect(epd, &(struct scif_portID){0, SCIF_PORT_RSVD}) == SCIF_PORT_RSVD);
    assert(write(told, "", 1) == 1);
    assert(scif_connect(second, &(struct scif_portID){0, SCIF_PORT_RSVD}) > 0);

    char *memory = pages(LONG + PAGE);
    FAILS(scif_register(epd, memory + 64, PAGE, 0, BOTH, 0), EINVAL);
    off_t windows[] = {scif_register(epd, memory, LONG, 0, BOTH, 0),
                       scif_register(epd, memory + LONG, PAGE, 0, SCIF_PROT_READ, 0)};
    FAILS(scif_unregister(epd, windows[0], PAGE), EINVAL);
    assert(scif_send(epd, windows, sizeof windows, SCIF_BLOCK) == sizeof windows);
    wait_for_turn(epd);
    assert(scif_send(epd, memory, 2 * PAGE, 0) == PAGE - 1 && scif_send(epd, memory, 1, 0) == 0);

    munmap(memory, LONG);
    scif_unregister(epd, windows[0], LONG);
}

static void check_transfers(int epd, int second)
{
    off_t windows[2];
    assert(scif_recv(epd, windows, sizeof windows, SCIF_BLOCK) == sizeof windows && windows[0] >> 62 == 1);
    char *local = pages(LONG), *remote = scif_mmap(NULL, LONG, BOTH, 0, epd, windows[0]);
    FAILS(scif_vwriteto(second, local, PAGE, windows[0], 0), ENXIO);
    FAILS(scif_vwriteto(epd, local, LONG, windows[0] + 1, 0), ENXIO);
    FAILS(scif_vwriteto(epd, local, PAGE, windows[1], 0), EACCES);
    FAILS(scif_vwriteto(epd, local, 0, windows[0], 0), EINVAL);

    /* Nothing moves until a fence, and the source is read only then. */
    memset(local, 1, LONG);
    assert(scif_vwriteto(epd, local, LONG, windows[0], 0) == 0);
    usleep(20000);
    assert(!memchr(remote, 1, LONG));
    memset(local, 2, LONG);
    volatile uint64_t *word = (uint64_t *)pages(PAGE);
    off_t place = scif_register(epd, (void *)word, PAGE, 0, BOTH, 0);
    assert(scif_fence_signal(epd, place, 7, 0, 0, SCIF_FENCE_INIT_SELF | SCIF_SIGNAL_LOCAL) == 0);
    while (*word != 7) {
    }
    assert(memcmp(remote, local, LONG) == 0);

    /* Of two writes to one place, the earlier sometimes lands last. */
    int mark, overtaken = 0;
    for (int round = 0; round < 40; round++) {
        scif_vwriteto(epd, "a", 1, windows[0], 0);
        scif_vwriteto(epd, "b", 1, windows[0], 0);
        assert(scif_fence_mark(epd, SCIF_FENCE_INIT_SELF, &mark) == 0 && scif_fence_wait(epd, mark) == 0);
        overtaken += *remote == 'a';
    }
    assert(0 < overtaken && overtaken < 40);
}

int main(int count, char **arguments)
{
    if (count > 1)
        return card(atoi(arguments[1])), 0;

    int listener = scif_open(), told[2], epd, second, status;
    struct scif_portID from;
    FAILS(scif_listen(listener, 4), EINVAL);
    assert(scif_bind(listener, 0) == SCIF_PORT_RSVD && scif_listen(listener, 4) == 0 && pipe(told) == 0);
    FAILS(scif_accept(listener, &from, &epd, 0), EAGAIN);
    if (fork() == 0) {
        char number[16];
        snprintf(number, sizeof number, "%d", told[1]);
        setenv("SCIF_STANDIN_NODE", "1", 1);
        execv("/proc/self/exe", (char *[]){arguments[0], number, NULL});
    }

    /* The connect has not returned before the accept. */
    assert(scif_poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);
    assert(poll(&(struct pollfd){told[0], POLLIN, 0}, 1, 50) == 0);
    assert(scif_accept(listener, &from, &epd, SCIF_BLOCK) == 0 && from.node == 1);
    assert(scif_accept(listener, &from, &second, SCIF_BLOCK) == 0);
    assert(scif_recv(second, &status, 1, 0) == 0);
    check_transfers(epd, second);

    /* The card fills the stream, and is then aborted for a window without memory. */
    assert(scif_send(epd, "", 1, 0) == 1 && wait(&status) > 0 && WTERMSIG(status) == SIGABRT);
    struct pollfd state = {epd, POLLIN, 0};
    assert(scif_poll(&state, 1, 0) == 1 && state.revents & POLLHUP);
    assert(scif_recv(epd, pages(LONG), LONG, SCIF_BLOCK) == PAGE - 1);
    FAILS(scif_recv(epd, &status, 1, 0), ECONNRESET);
    puts("ok self_test");
    return 0;
}
