/* Every predefined operation on every type of C that has it, against C's own arithmetic: in mapped and private memory,
 * for one element and many, aligned or not. */
// ranks: 2
#include "check.h"
#include "windows.h"

#include <complex.h>
#include <stdbool.h>

enum { MOST = 131, WIDEST = 32 };

static struct window w;

/* Cells lie at any alignment, so they are copied. A long double has padding, so values are compared, not bytes. */
#define TRY(type, handle, op, formula)                                                                               \
    for (int count = 1, offset = 0; count <= MOST; count += 65, offset = 1 - offset) {                               \
        type before[MOST], operands[MOST], old[MOST], after[MOST];                                                   \
        for (int at = 0; at < count; at++)                                                                           \
            before[at] = (type)VALUE(at, 1), operands[at] = (type)VALUE(at, 2);                                      \
        memcpy((char *)w.memory + offset, before, count * sizeof(type));                                             \
        MPI_Win_fence(0, w.win);                                                                                     \
        MPI_Get_accumulate(operands, count, handle, old, count, handle, 1 - rank, offset, count, handle, op, w.win); \
        MPI_Win_fence(0, w.win);                                                                                     \
        memcpy(after, (char *)w.memory + offset, count * sizeof(type));                                              \
        for (int at = 0; at < count; at++) {                                                                         \
            type a = before[at], b = operands[at];                                                                   \
            (void)b;                                                                                                 \
            CHECK(old[at] == a && after[at] == (type)(formula), #op " on %d of " #handle ": cell %d", count, at);    \
        }                                                                                                            \
    }
#define ANY(type, handle) TRY(type, handle, MPI_REPLACE, b) TRY(type, handle, MPI_NO_OP, a)
#define NUMBER(type, handle) ANY(type, handle) TRY(type, handle, MPI_SUM, a + b) TRY(type, handle, MPI_PROD, a * b)
#define ORDERED(type, handle) TRY(type, handle, MPI_MAX, a > b ? a : b) TRY(type, handle, MPI_MIN, a < b ? a : b)
#define LOGICAL(type, handle) \
    TRY(type, handle, MPI_LAND, a && b) TRY(type, handle, MPI_LOR, a || b) TRY(type, handle, MPI_LXOR, !a != !b)
#define BITS(type, handle) \
    TRY(type, handle, MPI_BAND, a & b) TRY(type, handle, MPI_BOR, a | b) TRY(type, handle, MPI_BXOR, a ^ b)
#define INTEGER(type, handle) NUMBER(type, handle) ORDERED(type, handle) LOGICAL(type, handle) BITS(type, handle)
#define REAL(type, handle) NUMBER(type, handle) ORDERED(type, handle)

/* Checks that compare-and-swap stores its value only if the cell holds the expected one. */
#define SWAP(type, handle)                                                                 \
    for (int is_equal = 0; is_equal < 2; is_equal++) {                                     \
        type cells[2] = {(type)-3, 1}, guess = is_equal ? cells[0] : 5, next = 9, old = 0; \
        memcpy(w.memory, cells, sizeof cells);                                             \
        MPI_Win_fence(0, w.win);                                                           \
        MPI_Compare_and_swap(&next, &guess, &old, handle, 1 - rank, 0, w.win);             \
        MPI_Win_fence(0, w.win);                                                           \
        type *now = w.memory;                                                              \
        CHECK(old == cells[0] && now[0] == (is_equal ? next : old) && now[1] == 1, "a swap of " #handle); \
    }

#pragma GCC optimize("O0")

static void try_all(void)
{
/* Half of these values are negative, or huge as unsigned numbers, so that narrow sums and products wrap. */
#define VALUE(at, seed) (at % 7 == seed ? 0 : (int8_t)pattern(at, seed))
    INTEGER(signed char, MPI_SIGNED_CHAR) INTEGER(unsigned char, MPI_UNSIGNED_CHAR) INTEGER(short, MPI_SHORT)
    INTEGER(int, MPI_INT) INTEGER(unsigned, MPI_UNSIGNED) INTEGER(long, MPI_LONG) INTEGER(unsigned long, MPI_UNSIGNED_LONG)
    INTEGER(long long, MPI_LONG_LONG) INTEGER(int8_t, MPI_INT8_T) INTEGER(uint16_t, MPI_UINT16_T)
    INTEGER(int32_t, MPI_INT32_T) INTEGER(uint64_t, MPI_UINT64_T)
    REAL(MPI_Aint, MPI_AINT) REAL(MPI_Offset, MPI_OFFSET) REAL(MPI_Count, MPI_COUNT)
    REAL(float, MPI_FLOAT) REAL(double, MPI_DOUBLE) REAL(long double, MPI_LONG_DOUBLE)
    ANY(bool, MPI_C_BOOL) LOGICAL(bool, MPI_C_BOOL) ANY(uint8_t, MPI_BYTE) BITS(uint8_t, MPI_BYTE) ANY(char, MPI_CHAR)
#undef VALUE
#define VALUE(at, seed) (pattern(at, seed) + (int8_t)pattern(at, seed + 2) * I)
    NUMBER(float complex, MPI_C_FLOAT_COMPLEX) NUMBER(double complex, MPI_C_DOUBLE_COMPLEX)
    NUMBER(long double complex, MPI_C_LONG_DOUBLE_COMPLEX)
    SWAP(int8_t, MPI_INT8_T) SWAP(short, MPI_SHORT) SWAP(unsigned, MPI_UNSIGNED) SWAP(long, MPI_LONG)
}

int main(void)
{
    start();
    for (int flavour = CREATE; flavour <= ALLOCATE; flavour++) {
        w = open_window(flavour, (MOST + 1) * WIDEST, WORLD);
        try_all();
        close_window(&w);
    }
    return finish("window_types");
}
