/* Messages in every send mode, puts and gets arrive whole and touch nothing else. Each rank sends to the next rank
 * and to itself, at every size around a power of two and from misaligned addresses. */
// ranks: 3
// cores: shared
#include "check.h"

enum { LARGEST = 2 << 20, MARGIN = 256, GUARD = 0x5a };

static uint8_t *out, *in;
static MPI_Win win;

static void expect(int bytes, int seed, const char *what)
{
    verify(in + 1, bytes, seed, what);
    CHECK(in[0] == GUARD && in[bytes + 1] == GUARD, "%s of %d bytes spilled over", what, bytes);
    memset(in, GUARD, bytes + 2);
}

static void pass_on(int bytes, int hops)
{
    typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    Send *const modes[] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    int to = (rank + hops) % ranks, from = (rank + ranks - hops) % ranks;
    fill(out + 3, bytes, bytes + rank);
    for (int mode = 0; mode < COUNT(modes); mode++) {
        MPI_Request request;
        modes[mode](out + 3, bytes, MPI_BYTE, to, 0, WORLD, &request);
        MPI_Recv(in + 1, bytes, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect(bytes, bytes + from, "message");
    }

    MPI_Win_fence(0, win);
    MPI_Put(out + 3, bytes, MPI_BYTE, to, 1, bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    memset(out, 0, bytes + MARGIN);
    MPI_Get(out + 3, bytes, MPI_BYTE, to, 1, bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    expect(bytes, bytes + from, "put");
    verify(out + 3, bytes, bytes + rank, "get");
    CHECK(out[2] == 0 && out[bytes + 3] == 0, "get of %d bytes spilled over", bytes);
}

int main(void)
{
    start();
    out = zeroed(LARGEST + 2 * MARGIN);
    in = memset(zeroed(LARGEST + MARGIN), GUARD, LARGEST + MARGIN);
    MPI_Buffer_attach(zeroed(8 * LARGEST), 8 * LARGEST);
    MPI_Win_create(in, LARGEST + MARGIN, 1, MPI_INFO_NULL, WORLD, &win);
    for (int hops = 0; hops < 2; hops++) {
        for (int bytes = 0; bytes < 128; bytes++)
            pass_on(bytes, hops);
        for (int power = 256; power <= LARGEST; power *= 2) {
            const int offsets[] = {-15, -1, 0, 1, 115};
            for (int at = 0; at < COUNT(offsets); at++)
                pass_on(power + offsets[at], hops);
        }
    }
    MPI_Win_free(&win);
    return finish("every_size");
}
