/* The datatypes and operations of random reductions, each with a plain model of its arithmetic. */
#include "random_types.h"

/* The standard ABI has no extensions. */
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/* A datatype with an operation. One element is `values` values, each of `size` packed bytes. */
struct element {
    MPI_Datatype type;
    MPI_Op op;
    int size, values;
    /* Makes a value of random bits, such that no reduction of up to 17 ranks overflows or rounds. */
    void (*make)(uint64_t bits, void *value);
    /* Sets `left` to `left op right`. */
    void (*fold)(MPI_Op op, void *left, const void *right);
};

static MPI_Op user_sum, composition;
static const MPI_Datatype *derived;
/* A datatype whose one element is longer than any step in shared memory. */
static MPI_Datatype huge;

/* Composes two maps x -> a * x + b, each with `a` and `b` in the halves of a word. That does not commute. */
static inline uint32_t compose(uint32_t left, uint32_t right)
{
    return ((left >> 16) * (right >> 16) | 1) << 16 | (((left >> 16) * (right & 0xffff) + left) & 0xffff);
}

#define NUMBER(name, T, value)                                                                                      \
    static void make_##name(uint64_t bits, void *place)                                                             \
    {                                                                                                               \
        memcpy(place, &(T){value}, sizeof(T));                                                                      \
    }                                                                                                               \
    static void fold_##name(MPI_Op op, void *left, const void *right)                                               \
    {                                                                                                               \
        T a, b;                                                                                                     \
        memcpy(&a, left, sizeof a), memcpy(&b, right, sizeof b);                                                    \
        a = op == MPI_MAX       ? (b > a ? b : a)                                                                   \
            : op == MPI_MIN     ? (b < a ? b : a)                                                                   \
            : op == MPI_BXOR    ? (T)((int64_t)a ^ (int64_t)b)                                                      \
            : op == MPI_LAND    ? (T)(a && b)                                                                       \
            : op == composition ? (T)compose(a, b)                                                                  \
                                : (T)(a + b);                                                                       \
        memcpy(left, &a, sizeof a);                                                                                 \
    }
NUMBER(byte, uint8_t, bits)
NUMBER(short, uint16_t, bits)
NUMBER(long, unsigned long, bits)
NUMBER(int, int, (int64_t)bits >> 40)
NUMBER(map, uint32_t, bits | 1 << 16)
NUMBER(double, double, (int64_t)bits >> 24)
#ifdef MPIX_C_FLOAT16
NUMBER(half, _Float16, (int64_t)bits >> 58)
#endif

/* A pair for MPI_MINLOC and MPI_MAXLOC. It has few values, so that ties are common. */
#define PAIR(name, T)                                                                                               \
    struct __attribute__((packed)) name {                                                                           \
        T value;                                                                                                    \
        int index;                                                                                                  \
    };                                                                                                              \
    static void make_##name(uint64_t bits, void *place)                                                             \
    {                                                                                                               \
        *(struct name *)place = (struct name){(int64_t)bits >> 61, bits % 100};                                     \
    }                                                                                                               \
    static void fold_##name(MPI_Op op, void *left, const void *right)                                               \
    {                                                                                                               \
        struct name *a = left, b = *(const struct name *)right;                                                     \
        if (b.value == a->value ? b.index < a->index : (b.value < a->value) == (op == MPI_MINLOC))                  \
            *a = b;                                                                                                 \
    }
PAIR(short_int, short)
PAIR(int_int, int)
PAIR(float_int, float)
PAIR(long_int, long)
PAIR(double_int, double)

/* Applies `op` to elements of any datatype that is made of ints. */
static void apply(MPI_Op op, void *left, void *right, int count, MPI_Datatype type)
{
    int size, positions[3] = {0};
    MPI_Type_size(type, &size);
    char *packed = malloc(2 * (size *= count) + 1);
    MPI_Pack(left, count, type, packed, size, &positions[0], MPI_COMM_SELF);
    MPI_Pack(right, count, type, packed + size, size, &positions[1], MPI_COMM_SELF);
    for (int at = 0; at < size; at += sizeof(int))
        fold_map(op, packed + at, packed + size + at);
    MPI_Unpack(packed, size, &positions[2], right, count, type, MPI_COMM_SELF);
    free(packed);
}

static void apply_sum(void *left, void *right, int *count, MPI_Datatype *type)
{
    apply(user_sum, left, right, *count, *type);
}

static void apply_composition(void *left, void *right, int *count, MPI_Datatype *type)
{
    apply(composition, left, right, *count, *type);
}

static void make_elements(const MPI_Datatype types[TYPES])
{
    derived = types;
    MPI_Op_create(apply_sum, 1, &user_sum);
    MPI_Op_create(apply_composition, 0, &composition);
    MPI_Type_contiguous(17000, MPI_INT, &huge);
    MPI_Type_commit(&huge);
}

static struct element draw_element(uint64_t *state)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_MIN, MPI_BXOR, MPI_LAND};
    MPI_Op any = ops[below(state, 5)], real = ops[below(state, 3)], location = below(state, 2) ? MPI_MINLOC : MPI_MAXLOC;
    MPI_Op own = below(state, 2) ? user_sum : composition;
    MPI_Datatype type = below(state, 12) ? derived[below(state, TYPES)] : huge;
    int size;
    MPI_Type_size(type, &size);
#define OF(name, T, mpi_type, op) {mpi_type, op, sizeof(T), 1, make_##name, fold_##name}
    const struct element predefined[] = {
        OF(byte, uint8_t, MPI_UINT8_T, any),
        OF(short, uint16_t, MPI_UINT16_T, any),
        OF(long, unsigned long, MPI_UNSIGNED_LONG, any),
        OF(int, int, MPI_INT, any),
        OF(double, double, MPI_DOUBLE, real),
#ifdef MPIX_C_FLOAT16
        OF(half, _Float16, MPIX_C_FLOAT16, real),
#endif
        OF(map, int, MPI_INT, own),
        OF(short_int, struct short_int, MPI_SHORT_INT, location),
        OF(int_int, struct int_int, MPI_2INT, location),
        OF(float_int, struct float_int, MPI_FLOAT_INT, location),
        OF(long_int, struct long_int, MPI_LONG_INT, location),
        OF(double_int, struct double_int, MPI_DOUBLE_INT, location),
    };
    struct element of_user = {type, own, sizeof(int), size / sizeof(int), make_map, fold_map};
    return below(state, 4) ? predefined[below(state, COUNT(predefined))] : of_user;
}
