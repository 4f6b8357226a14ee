/* A long block of MPI_Alloc_mem that is freed no longer takes memory, even if it was reserved whole. */
// ranks: 1
#include "check.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { BLOCK_MIB = 256, KEPT_MIB = 80 };

/* Returns how many MiB of pages the files behind rsamsh's segments hold. */
static long held_mib(void)
{
    long blocks = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char name[128] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, name, sizeof name - 1) > 0 && strstr(name, "memfd:rsamsh") &&
            fstatat(dirfd(folder), entry->d_name, &file, 0) == 0)
            blocks += file.st_blocks;
    }
    closedir(folder);
    return blocks >> 11;
}

int main(void)
{
    start();
    for (int round = 0; round < 2; round++) {
        void *block;
        MPI_Alloc_mem(BLOCK_MIB << 20, MPI_INFO_NULL, &block);
        CHECK(held_mib() >= BLOCK_MIB, "only %ld MiB are reserved", held_mib());
        MPI_Free_mem(block);
        CHECK(held_mib() < BLOCK_MIB - KEPT_MIB, "%ld MiB are still held", held_mib());
    }
    return finish("given_back");
}
