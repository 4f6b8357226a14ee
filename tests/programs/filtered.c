/* Runs its arguments as a command under a seccomp filter that refuses single copy, as a container's filter may. */
#include "refuse.h"

int main(int count, char **arguments)
{
    refuse(SYS_process_vm_readv, EPERM);
    refuse(SYS_process_vm_writev, EPERM);
    CHECK(count > 1 && execvp(arguments[1], arguments + 1) == 0, "cannot run the command: %m");
}
