/* Arithmetic on long double for long_double.rs. Every number takes 16 bytes. */
#include <float.h>
#include <string.h>

_Static_assert(sizeof(long double) <= 16 && _Alignof(long double) <= 16,
               "long double does not fit the 16 bytes of LongDouble");

typedef long double real;

void am_rdma_long_double_from(real *to, double from) { *to = from; }
double am_rdma_long_double_round(const real *a) { return (double)*a; }

void am_rdma_long_double_add(real *to, const real *a, const real *b) { *to = *a + *b; }
void am_rdma_long_double_sub(real *to, const real *a, const real *b) { *to = *a - *b; }
void am_rdma_long_double_mul(real *to, const real *a, const real *b) { *to = *a * *b; }

/* Returns -1, 0 or 1 if *a is less than, equal to or greater than *b, and 2 if either is a NaN. */
int am_rdma_long_double_compare(const real *a, const real *b)
{
    return *a < *b ? -1 : *a > *b ? 1 : *a == *b ? 0 : 2;
}

/* The loops below set the `len` bytes of `cells` to `old op operands`. Either input may be `cells` itself, and nothing
 * need be aligned. */
typedef real __attribute__((aligned(1), may_alias)) loose;
/* The bytes that a number takes in memory, and those of them that are not padding. */
enum { STEP = 16, USED = LDBL_MANT_DIG == 64 ? 10 : sizeof(real) };

static real load(const char *from) { return *(const loose *)from; }

/* Stores `value` with zeros for padding, so that a result's bytes depend only on the number. */
static void store(char *to, real value)
{
    *(loose *)to = value;
    memset(to + USED, 0, STEP - USED);
}

#define LOOP(name, step, body)                                                                       \
    void am_rdma_long_double_##name(char *cells, const char *old, const char *operands, size_t len) \
    {                                                                                                \
        for (; len > 0; len -= step, cells += step, old += step, operands += step)                   \
            body;                                                                                    \
    }

static void multiply_complex(char *to, const char *one, const char *other)
{
    real a = load(one), b = load(one + STEP), c = load(other), d = load(other + STEP);
    store(to, a * c - b * d);
    store(to + STEP, a * d + b * c);
}

LOOP(sums, STEP, store(cells, load(old) + load(operands)))
LOOP(products, STEP, store(cells, load(old) * load(operands)))
LOOP(minima, STEP, memmove(cells, load(operands) < load(old) ? operands : old, STEP))
LOOP(maxima, STEP, memmove(cells, load(operands) > load(old) ? operands : old, STEP))
LOOP(complex_products, 2 * STEP, multiply_complex(cells, old, operands))
