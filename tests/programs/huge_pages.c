/* usage: huge_pages SCENE
 *
 * Checks which memory gets huge pages, and that data stays right meanwhile. The scenes are:
 *   reused        buffers that are exchanged again and again get them, inside the buffer only and at no cost in memory
 *   advised_off   ... but not after MADV_NOHUGEPAGE
 *   disabled      ... nor after PR_SET_THP_DISABLE
 *   unwanted      ... nor where the job's or the system's settings say no
 *   sparse        ... nor where the sender has only read the buffer, so that it takes no memory
 *   blocks        long blocks of MPI_Alloc_mem and MPI_Win_allocate get them when touched, if malloc's do
 *   mixed         messages and collectives between buffers on huge pages, on small ones, and on both
 *   truncated     a broadcast from huge pages into too few bytes gives an error, and holds nobody up */
// ranks: 2
#include "check.h"

#include <sys/mman.h>
#include <sys/prctl.h>

enum { MIB = 1 << 20, HUGE = 2 * MIB, ROUNDS = 150, MOST_ROUNDS = 20000 };

/* Sums a field of /proc/self/smaps, in KiB, over the mappings that overlap `bytes` at `start`. */
static long kib_of(const char *field, const void *start, size_t bytes)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    CHECK(file, "cannot open smaps");
    char line[512];
    long sum = 0;
    for (int is_inside = 0; fgets(line, sizeof line, file);) {
        uintptr_t low, high;
        if (sscanf(line, "%lx-%lx ", &low, &high) == 2)
            is_inside = low < (uintptr_t)start + bytes && (uintptr_t)start < high;
        else if (is_inside && !strncmp(line, field, strlen(field)))
            sum += atol(line + strlen(field));
    }
    fclose(file);
    return sum;
}

/* Maps `ranges` aligned ranges of 2 MiB, as a mapping of their own. */
static uint8_t *map_ranges(int ranges)
{
    uint8_t *whole = mmap(NULL, (ranges + 2L) * HUGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *start = (uint8_t *)(((uintptr_t)whole + HUGE) / HUGE * HUGE);
    CHECK(whole != MAP_FAILED && !mprotect(start, (size_t)ranges * HUGE, PROT_READ | PROT_WRITE), "mmap: %m");
    return start;
}

/* Touches `bytes` at `start` so that they get small pages, whatever the system's setting is. */
static void touch_small(uint8_t *start, size_t bytes)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    memset(start, 0x5a, bytes);
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
}

static void exchange(uint8_t *out, uint8_t *in, int bytes)
{
    MPI_Sendrecv(out, bytes, MPI_BYTE, 1 - rank, 0, in, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Each buffer reaches into four ranges, of which only the middle two lie inside it. */
static void reused(const char *scene)
{
    enum { RANGES = 4, BYTES = 3 * HUGE + 100 };
    int is_sparse = !strcmp(scene, "sparse"), is_wanted = !strcmp(scene, "reused");
    uint8_t *outer = map_ranges(RANGES), *out = outer + MIB + 3, *in = map_ranges(RANGES) + MIB;
    touch_small(in - MIB, RANGES * HUGE);
    touch_small(outer, is_sparse ? 0 : RANGES * HUGE);
    if (!is_sparse)
        fill(out, BYTES, rank);
    if (!strcmp(scene, "advised_off"))
        CHECK(!madvise(outer, RANGES * HUGE, MADV_NOHUGEPAGE), "madvise: %m");
    if (!strcmp(scene, "disabled"))
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    long resident = kib_of("Rss:", outer, RANGES * HUGE), huge = 0;
    for (int round = 1, goes_on = 1; goes_on; round++) {
        exchange(out, in, BYTES);
        if (round % 50 > 0)
            continue;
        if (!is_sparse)
            verify(in, BYTES, 1 - rank, "a message");
        huge = kib_of("AnonHugePages:", outer, RANGES * HUGE);
        goes_on = round < ROUNDS || (is_wanted && huge < 2 * HUGE / 1024 && round < MOST_ROUNDS);
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LOR, WORLD);
    }
    CHECK(huge == (is_wanted ? 2 * HUGE / 1024 : 0), "%ld KiB of the buffer are on huge pages", huge);
    CHECK(kib_of("Rss:", outer, RANGES * HUGE) == resident, "the buffer has come to take more memory");
}

static void blocks(void)
{
    enum { BYTES = 64 * MIB, TOUCHED = 3 };
    volatile uint8_t *private = zeroed(BYTES);
    private[BYTES / 2] = 1;
    int is_wanted = kib_of("AnonHugePages:", (void *)private, BYTES) > 0;
    uint8_t *block[2];
    MPI_Win window;
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &block[0]);
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &block[1], &window);
    for (int which = 0; which < 2; which++) {
        uint8_t *middle = block[which] + BYTES / 2;
        long before = kib_of("ShmemPmdMapped:", middle, 1), huge = 0;
        fill(middle, TOUCHED * HUGE, rank);
        for (int ms = 0; ms < (is_wanted ? 30000 : 100) && huge < TOUCHED * HUGE / 1024; ms += 10) {
            usleep(10000);
            verify(middle, TOUCHED * HUGE, rank, "a block");
            huge = kib_of("ShmemPmdMapped:", middle, 1) - before;
        }
        CHECK(huge == (is_wanted ? TOUCHED * HUGE / 1024 : 0), "%ld KiB of block %d are on huge pages", huge, which);
        CHECK(kib_of("Rss:", middle, 1) <= (2 * TOUCHED + 1) * HUGE / 1024, "untouched pages take memory");
    }
    MPI_Win_fence(0, window);
    MPI_Get(block[0], TOUCHED * HUGE, MPI_BYTE, 1 - rank, BYTES / 2, TOUCHED * HUGE, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    verify(block[0], TOUCHED * HUGE, 1 - rank, "a get");
    MPI_Win_free(&window);
    MPI_Free_mem(block[0]);
    free((void *)private);
}

/* Of four ranges, those whose bits are set in `huge` ask for huge pages. */
static uint8_t *mixed_buffer(int huge)
{
    uint8_t *start = map_ranges(4);
    for (int range = 0; range < 4; range++)
        madvise(start + range * HUGE, HUGE, huge >> range & 1 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return memset(start, 0, 4 * HUGE);
}

static void mixed(void)
{
    static const int kinds[] = {0xf, 0x0, 0x2, 0x1, 0x8, 0xa};
    uint8_t *buffers[COUNT(kinds)], *in = mixed_buffer(0x6);
    for (int at = 0; at < COUNT(kinds); at++)
        buffers[at] = mixed_buffer(kinds[at]);
    for (int round = 0; round < 2 * COUNT(kinds); round++) {
        uint8_t *out = buffers[(round + rank * (round / COUNT(kinds))) % COUNT(kinds)] + round;
        int bytes = 4 * HUGE - 5000 * (round + 1), next = (rank + 1) % ranks, last = (rank + ranks - 1) % ranks;
        fill(out, bytes, rank);
        MPI_Sendrecv(out, bytes, MPI_BYTE, next, 0, in + 1, bytes, MPI_BYTE, last, 0, WORLD, MPI_STATUS_IGNORE);
        verify(in + 1, bytes, last, "a message");

        /* The blocks of odd ranks are short, and each receiver names more than it gets. */
        int sent[8], named[8], places[8];
        for (int other = 0; other < ranks; other++) {
            sent[other] = rank % 2 ? 100 * (other + 1) : 300000 + 70000 * other + round;
            named[other] = other == rank ? sent[other] : MIB, places[other] = other * MIB;
            fill(out + other * MIB, MIB, rank * 8 + other);
        }
        MPI_Alltoallv(out, sent, places, MPI_BYTE, in, named, places, MPI_BYTE, WORLD);
        for (int other = 0; other < ranks; other++)
            verify(in + other * MIB, other % 2 ? 100 * (rank + 1) : 300000 + 70000 * rank + round, other * 8 + rank, "a block");
        MPI_Allgather(out, MIB - round, MPI_BYTE, in, MIB - round, MPI_BYTE, WORLD);
        for (int other = 0; other < ranks; other++)
            verify(in + other * (MIB - round), MIB - round, other * 8, "a gathered block");
        MPI_Scatter(out, MIB, MPI_BYTE, in, MIB, MPI_BYTE, round % ranks, WORLD);
        verify(in, MIB, round % ranks * 8 + rank, "a scattered block");
        MPI_Gather(out, MIB, MPI_BYTE, in, MIB, MPI_BYTE, round % ranks, WORLD);
        for (int other = 0; other < ranks && rank == round % ranks; other++)
            verify(in + other * MIB, MIB, other * 8, "a block at the root");

        int root = round / 2 % ranks;
        fill(out, bytes, rank);
        MPI_Bcast(rank == root ? out : in, bytes, MPI_BYTE, root, WORLD);
        verify(rank == root ? out : in, bytes, root, "a broadcast");
        MPI_Allgather(out, bytes / ranks, MPI_BYTE, in, bytes / ranks, MPI_BYTE, WORLD);
        for (int other = 0; other < ranks; other++)
            verify(in + other * (bytes / ranks), bytes / ranks, other, "a long gathered block");
    }
}

static void truncated(void)
{
    uint8_t *buffer = mixed_buffer(0xf);
    int class;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Bcast(buffer, 2 * HUGE, MPI_BYTE, 0, WORLD);
    MPI_Error_class(MPI_Bcast(buffer, rank ? 8 : 2 * HUGE, MPI_BYTE, 0, WORLD), &class);
    CHECK(class == (rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "the error's class is %d", class);
    CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS, "the communicator is spoilt");
}

int main(int count, char **arguments)
{
    start();
    CHECK(count == 2 && ranks < 8, "usage: huge_pages SCENE, on at most 7 ranks");
    if (!strcmp(arguments[1], "blocks"))
        blocks();
    else if (!strcmp(arguments[1], "mixed"))
        mixed();
    else if (!strcmp(arguments[1], "truncated"))
        truncated();
    else
        reused(arguments[1]);
    return finish("huge_pages");
}
