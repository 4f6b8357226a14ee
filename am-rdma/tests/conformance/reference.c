/* What each atomic should do to every combination of edge values, in C's own arithmetic.
 *
 * For each valid pair it prints a line "TYPE OP COUNT SIZE PART SIGNIFICANT", and then four arrays: the
 * old values, the operands, the compare values and the new values. An element of SIZE bytes is made of
 * floating-point parts of PART bytes, or PART is 0; SIGNIFICANT bytes of a part are not padding. */
#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LONG_DOUBLE_BYTES (LDBL_MANT_DIG == 64 ? 10 : sizeof(long double))

#define PAIR(name, compares, formula)                                                           \
    do {                                                                                        \
        size_t n = LENGTH(edges), count = (compares) ? n * n * n : n * n;                       \
        printf("%s %s %zu %zu %zu %zu\n", type, name, count, sizeof(T), part, significant);     \
        for (int column = 0; column < 4; column++)                                              \
            for (size_t at = 0; at < count; at++) {                                             \
                T old = edges[at % n], operand = edges[at / n % n], compare = edges[at / n / n]; \
                T row[] = {old, operand, compare, (T)(formula)};                                \
                fwrite(&row[column], sizeof(T), 1, stdout);                                     \
            }                                                                                   \
    } while (0)

#define SWAP(name, relation) PAIR(name, 1, compare relation old ? operand : old)

/* Arithmetic is done in the type `Wide`, so that integers wrap round. */
#define FOR_ALL(Wide)                                  \
    PAIR("Sum", 0, (Wide)old + (Wide)operand);         \
    PAIR("Product", 0, (Wide)old * (Wide)operand);     \
    PAIR("LogicalAnd", 0, old && operand);             \
    PAIR("LogicalOr", 0, old || operand);              \
    PAIR("LogicalXor", 0, !old != !operand);           \
    PAIR("Read", 0, old);                              \
    PAIR("Write", 0, operand);                         \
    SWAP("SwapIfEq", ==);                              \
    SWAP("SwapIfNe", !=)

#define FOR_ORDERED                                \
    PAIR("Min", 0, operand < old ? operand : old); \
    PAIR("Max", 0, operand > old ? operand : old); \
    SWAP("SwapIfLe", <=);                          \
    SWAP("SwapIfLt", <);                           \
    SWAP("SwapIfGe", >=);                          \
    SWAP("SwapIfGt", >)

#define INTEGER(name, Type)                                                                   \
    do {                                                                                      \
        typedef Type T;                                                                       \
        const char *type = name;                                                              \
        size_t part = 0, significant = 0;                                                     \
        uint64_t top = UINT64_C(1) << (8 * sizeof(T) - 1);                                    \
        T edges[] = {0, 1, 2, (T)-1, (T)-2, (T)top, (T)(top - 1), (T)(top + 1),               \
                     (T)UINT64_C(0x9e3779b97f4a7c15)};                                        \
        FOR_ALL(uint64_t);                                                                    \
        FOR_ORDERED;                                                                          \
        PAIR("BitAnd", 0, old & operand);                                                     \
        PAIR("BitOr", 0, old | operand);                                                      \
        PAIR("BitXor", 0, old ^ operand);                                                     \
        PAIR("MaskedSwap", 1, old ^ ((old ^ operand) & compare));                             \
    } while (0)

#define FLOATING(name, Type, LIMIT, MAKE, bytes)                                              \
    do {                                                                                      \
        size_t part = sizeof(Type), significant = bytes;                                      \
        Type nearly_one = (Type)1 + LIMIT##_EPSILON, third = (Type)-1 / 3;                    \
        {                                                                                     \
            typedef Type T;                                                                   \
            const char *type = name;                                                          \
            T edges[] = {0, -0.0f, 1, nearly_one, third, LIMIT##_MAX, LIMIT##_TRUE_MIN,       \
                         INFINITY, -INFINITY, NAN};                                           \
            FOR_ALL(T);                                                                       \
            FOR_ORDERED;                                                                      \
        }                                                                                     \
        {                                                                                     \
            typedef Type complex T;                                                           \
            const char *type = "Complex" name;                                                \
            T edges[] = {MAKE(0, 0), MAKE(-0.0f, 0), MAKE(0, -0.0f), MAKE(1, 0), MAKE(0, 1),  \
                         MAKE(nearly_one, third), MAKE(LIMIT##_MAX, -2), MAKE(INFINITY, 1),   \
                         MAKE(0, NAN)};                                                       \
            FOR_ALL(T);                                                                       \
        }                                                                                     \
    } while (0)

int main(void)
{
    INTEGER("I8", int8_t);
    INTEGER("U8", uint8_t);
    INTEGER("I16", int16_t);
    INTEGER("U16", uint16_t);
    INTEGER("I32", int32_t);
    INTEGER("U32", uint32_t);
    INTEGER("I64", int64_t);
    INTEGER("U64", uint64_t);
    FLOATING("F32", float, FLT, CMPLXF, 4);
    FLOATING("F64", double, DBL, CMPLX, 8);
    FLOATING("LongDouble", long double, LDBL, CMPLXL, LONG_DOUBLE_BYTES);
    return 0;
}
