/* Rank 1 writes records that no rsamsh would into its rings, as a wild pointer might. The argument is their lane. */
// ranks: 2
// cores: shared
#include "check.h"

enum { INBOXES = 31 * 4096, FIRST = 3 * 4096 + 128, LANE = 6 * 4096, PLACE = 384, SLOTS = 4, SLOT = 64 };

/* These are the offsets of lane 0's short rings, in the first two inboxes of a segment. */
static const int rings[] = {FIRST, FIRST + PLACE};

int main(int argc, char **argv)
{
    start();
    CHECK(argc == 2, "no lane is named");
    MPI_Barrier(WORLD);
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    unsigned long from, to, lane = strtoul(argv[1], NULL, 10), segments = 0;
    while (rank == 1 && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:rsamsh") && sscanf(line, "%lx-%lx", &from, &to) == 2 && to - from == INBOXES) {
            segments++;
            for (uint64_t slot = 0; slot < COUNT(rings) * SLOTS; slot++)
                *(volatile uint64_t *)(from + lane * LANE + rings[slot / SLOTS] + slot % SLOTS * SLOT) =
                    UINT64_MAX << 16 | (slot % SLOTS + 1);
        }
    CHECK(rank == 0 || segments > 0, "no segment has the length of the inboxes");
    MPI_Recv(line, 1, MPI_CHAR, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    return finish("stray_writes");
}
