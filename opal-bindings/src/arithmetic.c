/* Replaces Open MPI's faulty reduction kernels. See arithmetic.h. */
#include "arithmetic.h"
#include "reduction.h"

#include "ompi/op/op.h"

/* These symbols of libmpi are weak, since a program may load OPAL without libmpi. */
#pragma weak ompi_mpi_long
#pragma weak ompi_mpi_op_max
#pragma weak ompi_mpi_op_min
#pragma weak ompi_mpi_op_prod
#pragma weak ompi_mpi_op_sum
#pragma weak ompi_op_ddt_map
#pragma weak ompi_op_t_class

/* The operations whose kernels are replaced. The logical and bitwise ones depend on neither sign nor format, so Open
 * MPI gets them right. */
#define OPERATIONS(X) X(SUM) X(PROD) X(MAX) X(MIN)

static rsamsh_combiner combine;

/* Arithmetic for Fortran's REAL16 and COMPLEX32. Only x86-64 needs it: on the other processors C's long double is
 * quadruple precision already. */
#ifdef __x86_64__
typedef __float128 quad __attribute__((aligned(1)));

static bool combine_quads(MPI_Op op, MPI_Datatype type, quad *cells, const quad *old, const quad *operands, size_t count)
{
    struct rsamsh_basic basic = rsamsh_classify(type);
    size_t parts = basic.class == RSAMSH_CLASS_REAL ? 1 : basic.class == RSAMSH_CLASS_COMPLEX ? 2 : 0;
    if (basic.is_like_c || type->super.size != parts * sizeof(quad))
        return false;
    for (size_t at = 0; at < count * parts; at++) {
        quad one = old[at], other = operands[at];
        if (op == MPI_PROD && parts == 2) {
            quad imaginary = one * operands[at + 1] + old[at + 1] * other;
            cells[at] = one * other - old[at + 1] * operands[at + 1];
            cells[++at] = imaginary;
        } else if (op == MPI_PROD || op == MPI_SUM) {
            cells[at] = op == MPI_SUM ? one + other : one * other;
        } else {
            cells[at] = (op == MPI_MAX ? other > one : other < one) ? other : one;
        }
    }
    return true;
}
#else
#define combine_quads(...) false
#endif

/* Combines with a kernel of rsamsh's and returns -1. If there is none, returns the type's index in Open MPI's
 * tables. */
static int try_kernels(MPI_Op op, MPI_Datatype type, void *cells, const void *old, const void *operands, size_t count)
{
    if (!ompi_datatype_is_predefined(type))
        type = rsamsh_single_predefined(type);
    if (combine(op, type, cells, old, operands, count) || combine_quads(op, type, cells, old, operands, count))
        return -1;
    return ompi_op_ddt_map[type->id];
}

/* Defines the two wrappers of an operation: outer_NAME combines in place, and outer_apart_NAME stores into a third
 * buffer. Each falls back on the kernel of Open MPI's that it replaced. */
#define DEFINE(NAME)                                                                                                \
    static ompi_op_base_handler_fn_t inner_##NAME[OMPI_OP_BASE_TYPE_MAX];                                           \
    static ompi_op_base_3buff_handler_fn_t inner_apart_##NAME[OMPI_OP_BASE_TYPE_MAX];                               \
    static void outer_##NAME(const void *operands, void *cells, int *count, MPI_Datatype *type,                     \
                             ompi_op_base_module_t *module)                                                         \
    {                                                                                                               \
        int place = try_kernels(MPI_##NAME, *type, cells, cells, operands, *count);                                 \
        if (place >= 0)                                                                                             \
            inner_##NAME[place]((void *)operands, cells, count, type, module);                                      \
    }                                                                                                               \
    static void outer_apart_##NAME(const void *operands, const void *old, void *cells, int *count,                  \
                                   MPI_Datatype *type, ompi_op_base_module_t *module)                               \
    {                                                                                                               \
        int place = try_kernels(MPI_##NAME, *type, cells, old, operands, *count);                                   \
        if (place >= 0)                                                                                             \
            inner_apart_##NAME[place]((void *)operands, (void *)old, cells, count, type, module);                   \
    }
OPERATIONS(DEFINE)

/* Whether Open MPI's own kernel at index `place` is known to be right. Those are not replaced, since a short call would
 * lose up to 40 ns on its way to rsamsh's kernel. */
static bool is_right(MPI_Op op, int place)
{
    switch (place) {
    case OMPI_OP_BASE_TYPE_INT32_T:
    case OMPI_OP_BASE_TYPE_UINT32_T:
    case OMPI_OP_BASE_TYPE_INTEGER:
    case OMPI_OP_BASE_TYPE_INTEGER4:
    case OMPI_OP_BASE_TYPE_FLOAT:
    case OMPI_OP_BASE_TYPE_DOUBLE:
    case OMPI_OP_BASE_TYPE_REAL:
    case OMPI_OP_BASE_TYPE_REAL4:
    case OMPI_OP_BASE_TYPE_REAL8:
    case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
    case OMPI_OP_BASE_TYPE_C_FLOAT_COMPLEX:
    case OMPI_OP_BASE_TYPE_C_DOUBLE_COMPLEX: return true;
    case OMPI_OP_BASE_TYPE_INT64_T:
    case OMPI_OP_BASE_TYPE_UINT64_T:
    case OMPI_OP_BASE_TYPE_INTEGER8: return op == MPI_SUM;
    default: return op == MPI_SUM && place == ompi_op_ddt_map[MPI_LONG->id];
    }
}

/* Puts `outer` into each doubtful entry of `table`, and saves the old one in `inner`. A null entry stays null, since
 * that is how Open MPI knows that the type lacks the operation. */
#define REPLACE(op, table, inner, outer)                                          \
    for (int place = 0; place < OMPI_OP_BASE_TYPE_MAX; place++) {                 \
        __typeof__(*table) entry = table[place], own = (__typeof__(*table))outer; \
        if (entry != NULL && entry != own && !is_right(op, place))                \
            inner[place] = entry, table[place] = own;                             \
    }
#define INSTALL(NAME)                                                                   \
    REPLACE(MPI_##NAME, MPI_##NAME->o_func.intrinsic.fns, inner_##NAME, outer_##NAME) \
    REPLACE(MPI_##NAME, MPI_##NAME->o_3buff_intrinsic.fns, inner_apart_##NAME, outer_apart_##NAME)

void rsamsh_install_kernels(rsamsh_combiner combiner)
{
    if (&ompi_op_t_class == NULL || !FITS(ompi_op_t))
        return;
    combine = combiner;
    OPERATIONS(INSTALL)
}

void rsamsh_reduce_local(const void *operands, void *cells, int count, MPI_Datatype predefined, MPI_Op op)
{
    const ompi_op_base_op_fns_t *table = &op->o_func.intrinsic;
    int place = ompi_op_ddt_map[predefined->id];
    table->fns[place]((void *)operands, cells, &count, &predefined, table->modules[place]);
}
