/* Before rank 1 has any peer, children of its own call at its socket: one of another user, one that guesses a
 * token, and one that makes more silent connections than the rank may have files. None gets anything, and
 * rank 0 can still connect while they hold on. */
// ranks: 2
#include "check.h"

#include <errno.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { FILES = 400, SILENT = 900, NOBODY = 65534, GREETING = 176 };

static struct sockaddr_un door;
static socklen_t door_len;

/* Finds rsamsh's listening socket among this process's own descriptors. */
static void find_door(void)
{
    for (int file = 0; file < FILES; file++) {
        int listens = 0;
        door_len = sizeof door;
        getsockopt(file, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens && getsockname(file, &door, &door_len) == 0 && memcmp(door.sun_path, "\0rsamsh-", 8) == 0)
            return;
    }
    CHECK(0, "rsamsh has no socket");
}

static int call(void)
{
    int line = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    CHECK(connect(line, &door, door_len) == 0, "connect: %m");
    return line;
}

/* A greeting whose token is a guess must be met by a hang-up, with no descriptor. */
static void guess(int is_other_user)
{
    uint32_t greeting[GREETING / 4] = {UINT32_MAX};
    char control[256];
    struct msghdr answer = {.msg_iov = &(struct iovec){greeting, GREETING}, .msg_iovlen = 1,
                            .msg_control = control, .msg_controllen = sizeof control};
    /* A greeting of another layout version must be answered with rsamsh's own version. */
    int line = call();
    send(line, greeting, GREETING, MSG_NOSIGNAL);
    if (recv(line, greeting, GREETING, 0) != sizeof *greeting)
        CHECK(is_other_user, "a caller was not told the version");
    line = call();
    send(line, greeting, GREETING, MSG_NOSIGNAL);
    ssize_t got = recvmsg(line, &answer, 0);
    CHECK((got < 0 && errno == ECONNRESET) || (got == 0 && answer.msg_controllen == 0), "a stranger was answered");
}

static void run_child(int user)
{
    int status = -1;
    if (fork() == 0) {
        CHECK(user < 0 || setuid(user) == 0, "setuid: %m");
        /* Another user is turned away before it says anything. */
        CHECK(user < 0 || recv(call(), &status, 1, 0) <= 0, "another user was answered");
        guess(user >= 0);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0, "a child failed");
}

int main(void)
{
    int ready[2], release[2], got = -1;
    start();
    if (rank == 1) {
        find_door();
        run_child(-1);
        if (geteuid() == 0)
            run_child(NOBODY);
        CHECK(pipe(ready) == 0 && pipe(release) == 0, "pipe: %m");
        struct rlimit files;
        getrlimit(RLIMIT_NOFILE, &files);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES, files.rlim_max});
        if (fork() == 0) {
            setrlimit(RLIMIT_NOFILE, &files);
            close(release[1]);
            for (int at = 0; at < SILENT; at++)
                call();
            _exit(write(ready[1], "", 1) != 1 || read(release[0], &got, 1) != 0);
        }
        close(ready[1]);
        CHECK(read(ready[0], &got, 1) == 1, "the silent child failed");
        fclose(fopen("besieged", "w"));
        MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(got == 0 && close(release[1]) == 0 && wait(NULL) > 0, "got %d", got);
    } else {
        while (access("besieged", F_OK) != 0)
            usleep(1000);
        MPI_Send(&rank, 1, MPI_INT, 1, 0, WORLD);
    }
    return finish("strangers");
}
