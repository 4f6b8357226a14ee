/* Provides a buffer of over 4 GiB that needs little memory, because most of it is one small file mapped many times.
 * The tiles at its ends and around 2 GiB and 4 GiB have their own pages. Only those are checked, except for the
 * first GAP bytes. */
#ifndef TILES_H
#define TILES_H

#include "check.h"
#include <sys/mman.h>

enum { TILE = 8 << 20, TILES = 514, GAP = 64 };
static const int real[] = {0, 255, 256, 511, 512, TILES - 1};
static const size_t SPAN = (size_t)TILE * TILES;

static inline uint8_t *sparse_buffer(void)
{
    int file = memfd_create("tile", 0), anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    uint8_t *data = mmap(NULL, SPAN, PROT_READ | PROT_WRITE, anonymous, -1, 0);
    CHECK(data != MAP_FAILED && ftruncate(file, TILE) == 0, "cannot map the buffer");
    for (int tile = 0, next = 0; tile < TILES; tile++)
        if (tile == real[next])
            next++;
        else
            CHECK(mmap(data + (size_t)tile * TILE, TILE, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED, "cannot map a tile");
    return data;
}

static inline void each_real_tile(uint8_t *data, int seed, const char *verify_as)
{
    for (int at = 0; at < COUNT(real); at++) {
        uint8_t *tile = data + (size_t)real[at] * TILE + (at ? 0 : GAP);
        if (verify_as)
            verify(tile, TILE - (at ? 0 : GAP), seed + at, verify_as);
        else
            fill(tile, TILE - (at ? 0 : GAP), seed + at);
    }
}

#endif
