/* Neither a forked child nor a program that a rank starts has any of rsamsh's memory or descriptors. */
// ranks: 2
#include "check.h"

#include <sys/socket.h>
#include <sys/wait.h>

/* Whether the descriptor is a segment of rsamsh's, or a socket of the type that only rsamsh uses in this job. */
static int is_rsamshs(int file)
{
    char path[64], name[256] = "";
    int type = 0;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    getsockopt(file, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_SEQPACKET || type == SOCK_DGRAM || (readlink(path, name, sizeof name - 1) > 0 && strstr(name, "memfd:rsamsh"));
}

static int files_held(void)
{
    int held = 0;
    for (int file = 0; file < 1024; file++)
        held += is_rsamshs(file);
    return held;
}

static int maps_rsamsh(void)
{
    char line[512];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "memfd:rsamsh") != NULL;
    return found;
}

int main(int count, char **arguments)
{
    int status = -1;
    if (count > 1)
        return files_held();
    start();
    MPI_Barrier(WORLD);
    CHECK(files_held() >= 3 && maps_rsamsh(), "this test does not recognise what is rsamsh's");

    if (fork() == 0)
        _exit(maps_rsamsh() || files_held());
    CHECK(wait(&status) > 0 && status == 0, "a forked child has rsamsh's memory or descriptors");
    char command[256];
    snprintf(command, sizeof command, "%s child", arguments[0]);
    CHECK(system(command) == 0, "a started program has rsamsh's descriptors");
    return finish("children");
}
