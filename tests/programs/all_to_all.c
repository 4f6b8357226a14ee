/* Every pair of many ranks talks, for a user who is not root and may open 1024 files. */
// ranks: 64
#include "check.h"

#include <sys/resource.h>

enum { LARGEST = 20000 };

int main(void)
{
    start();
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    CHECK(geteuid() != 0 && files.rlim_cur <= 1024, "the limits are not in force");

    uint8_t *out = zeroed((size_t)LARGEST * ranks), *in = zeroed((size_t)LARGEST * ranks);
    MPI_Request *requests = zeroed(2 * ranks * sizeof *requests);
    for (int bytes = 2; bytes <= LARGEST; bytes *= 100) {
        for (int peer = 0; peer < ranks; peer++) {
            fill(out + peer * bytes, bytes, rank * ranks + peer);
            MPI_Irecv(in + peer * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[2 * peer]);
            MPI_Isend(out + peer * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[2 * peer + 1]);
        }
        MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
        for (int peer = 0; peer < ranks; peer++)
            verify(in + peer * bytes, bytes, peer * ranks + rank, "all-to-all");
    }
    return finish("all_to_all");
}
