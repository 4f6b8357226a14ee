/* A receive that is too short for its message reports that, and leaves the bytes after it alone. */
// ranks: 2
// cores: shared
#include "check.h"

enum { LARGEST = 4 << 20 };

int main(void)
{
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    uint8_t *data = zeroed(LARGEST);
    for (int bytes = 64; bytes <= LARGEST; bytes *= 4) {
        fill(data, bytes, rank);
        if (rank == 0) {
            MPI_Send(data, bytes, MPI_BYTE, 1, 0, WORLD);
            continue;
        }
        int class, room = bytes / 2;
        MPI_Error_class(MPI_Recv(data, room, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE), &class);
        CHECK(class == MPI_ERR_TRUNCATE, "%d bytes: error class %d", bytes, class);
        for (int at = room; at < bytes; at++)
            CHECK(data[at] == pattern(at, rank), "%d bytes: byte %d was written", bytes, at);
    }
    return finish("short_receive");
}
