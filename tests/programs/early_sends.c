/* Messages above eager_limit go early only while they find their receives posted, and keep their order and their data
 * either way. The counter early_sends shows which did. */
// ranks: 2
#include "check.h"
#include "events.h"

#include <sys/mman.h>

enum { LONGEST = 256 << 10, ROUNDS = 20, INVITED_AFTER = 8 };
enum { POSTED, LATE, SYNCHRONOUS, SPACED, TOO_SHORT };

static uint8_t *out, *in;
static MPI_Datatype spaced;
static Counter early;

/* Sends ROUNDS messages of up to `longest` bytes, and returns how many have gone early, on rank 0. */
static int send_rounds(int way, int longest)
{
    unsigned long long before = counted(early);
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = longest - 9001 * round, room = way == TOO_SHORT ? bytes - 1 : bytes;
        MPI_Request request;
        if (rank == 0) {
            fill(out, bytes, round);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
            (way == SYNCHRONOUS ? MPI_Issend : MPI_Isend)(out, bytes, MPI_BYTE, 1, 0, WORLD, &request);
            MPI_Send(NULL, 0, MPI_BYTE, 1, 2, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            continue;
        }
        memset(in, 0, 4 * LONGEST + 2);
        MPI_Datatype type = way == SPACED ? spaced : MPI_BYTE;
        if (way != LATE)
            MPI_Irecv(in, room, type, 0, MPI_ANY_TAG, WORLD, &request);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
        if (way == LATE)
            MPI_Irecv(in, room, type, 0, MPI_ANY_TAG, WORLD, &request);
        int error = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(error == (way == TOO_SHORT ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "a receive gave the error %d", error);
        for (int at = 0; at <= room && way == SPACED; at++)
            in[at] = in[2 * at];
        verify(in, room, round, "a message");
        CHECK(in[room] == 0, "a message has overrun its buffer");
    }
    return counted(early) - before;
}

static void expect(int way, int longest, int least, int most)
{
    int count = send_rounds(way, longest);
    CHECK(rank == 1 || (least <= count && count <= most), "%d messages of way %d have gone early", count, way);
}

int main(void)
{
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    out = mmap(NULL, 2 * LONGEST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(out, 2 * LONGEST, MADV_NOHUGEPAGE);
    in = zeroed(4 * LONGEST + 2);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    early = start_counting("btl_rsamsh_early_sends");

    expect(LATE, LONGEST, 0, 0);
    expect(POSTED, LONGEST, ROUNDS - INVITED_AFTER, ROUNDS - INVITED_AFTER);
    expect(SPACED, LONGEST, ROUNDS, ROUNDS);
    expect(TOO_SHORT, LONGEST, ROUNDS, ROUNDS);
    expect(SYNCHRONOUS, LONGEST, 0, 0);
    expect(POSTED, LONGEST + 9001 * ROUNDS, 0, 0);
    expect(LATE, LONGEST, 1, 1);

    stop_counting(early);
    MPI_Type_free(&spaced);
    free(in);
    return finish("early_sends");
}
