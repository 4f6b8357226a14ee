/* Arithmetic on long double for long_double.rs. Every pointer is to 16 bytes, aligned to 16. */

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
