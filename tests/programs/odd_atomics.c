/* Operands that a processor's integer atomics would get wrong come out right: complex numbers, and
 * integers at misaligned addresses. Arrays that go one atomic at a time are applied once each. */
// ranks: 2
#include "check.h"

#include <complex.h>

enum { ELEMENTS = 20 };

static uint8_t exposed[256] __attribute__((aligned(64)));
static MPI_Win win;

static void check_complex_sum(void)
{
    float complex cell = 1.5f + 2.0f * I, addend = 2.25f - 4.0f * I, old = 0;
    memcpy(exposed, &cell, sizeof cell);
    MPI_Win_fence(0, win);
    MPI_Fetch_and_op(&addend, &old, MPI_C_FLOAT_COMPLEX, 1 - rank, 0, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(old == cell, "complex: fetched a wrong value");
    memcpy(&cell, exposed, sizeof cell);
    CHECK(cell == 3.75f - 2.0f * I, "complex: left %g%+gi", crealf(cell), cimagf(cell));
}

static void check_integers_at(int offset)
{
    int64_t cells[ELEMENTS], operands[ELEMENTS], expected = 13, swapped = -1, old = 0;
    for (int at = 0; at < ELEMENTS; at++) {
        cells[at] = 6;
        operands[at] = 3 + 16 * at;
    }
    memcpy(exposed + offset, cells, sizeof cells);
    const MPI_Op steps[] = {MPI_SUM, MPI_BXOR, MPI_BOR, MPI_SUM, MPI_BAND, MPI_SUM};
    for (int step = 0; step < COUNT(steps); step++) {
        MPI_Win_fence(0, win);
        MPI_Accumulate(operands, ELEMENTS, MPI_INT64_T, 1 - rank, offset, ELEMENTS, MPI_INT64_T,
                       steps[step], win);
    }
    MPI_Win_fence(0, win);
    memcpy(cells, exposed + offset, sizeof cells);
    for (int at = 0; at < ELEMENTS; at++) {
        int64_t x = operands[at], right = (((((6 + x) ^ x) | x) + x) & x) + x;
        CHECK(cells[at] == right, "at %d: [%d] is %ld, not %ld", offset, at, cells[at], right);
    }

    memcpy(exposed + offset, &expected, sizeof expected);
    MPI_Win_fence(0, win);
    MPI_Compare_and_swap(&swapped, &expected, &old, MPI_INT64_T, 1 - rank, offset, win);
    MPI_Win_fence(0, win);
    CHECK(old == expected && !memcmp(exposed + offset, &swapped, 8), "at %d: no swap", offset);
}

int main(void)
{
    start();
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &win);
    check_complex_sum();
    check_integers_at(0);
    check_integers_at(4);
    check_integers_at(61);
    MPI_Win_free(&win);
    return finish("odd_atomics");
}
