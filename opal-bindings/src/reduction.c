/* Identifies predefined operations and classifies predefined types. See reduction.h. */
#include "reduction.h"

#include "ompi/op/op.h"

#pragma weak ompi_datatype_get_single_predefined_type_from_args
#pragma weak ompi_mpi_2int
#pragma weak ompi_mpi_double_int
#pragma weak ompi_mpi_float_int
#pragma weak ompi_mpi_long
#pragma weak ompi_mpi_long_int
#pragma weak ompi_mpi_offset
#pragma weak ompi_mpi_op_maxloc
#pragma weak ompi_mpi_short_int
#pragma weak ompi_mpi_unsigned_long
#pragma weak ompi_op_ddt_map

#define NAMED(NAME) [OMPI_OP_BASE_FORTRAN_##NAME] = RSAMSH_OP_##NAME
const enum rsamsh_op rsamsh_op_by_handle[RSAMSH_NAMED_OPS] = {
    [OMPI_OP_BASE_FORTRAN_NULL] = RSAMSH_OP_OF_USER,
    NAMED(SUM), NAMED(REPLACE), NAMED(NO_OP), NAMED(MAX),  NAMED(MIN),  NAMED(PROD),   NAMED(LAND),
    NAMED(LOR), NAMED(LXOR),    NAMED(BAND),  NAMED(BOR),  NAMED(BXOR), NAMED(MAXLOC), NAMED(MINLOC),
};
const size_t rsamsh_op_handle_offset = offsetof(ompi_op_t, o_f_to_c_index);

enum rsamsh_op rsamsh_op_of(MPI_Op op)
{
    return (unsigned)op->o_f_to_c_index < RSAMSH_NAMED_OPS ? rsamsh_op_by_handle[op->o_f_to_c_index] : RSAMSH_OP_OF_USER;
}

/* Whether Open MPI has the arithmetic of MPI_MAXLOC for `predefined`. Built without Fortran, it still names Fortran's
 * pairs. */
static bool has_location(const ompi_datatype_t *predefined)
{
    int place = ompi_op_ddt_map[predefined->id];
    return place >= 0 && MPI_MAXLOC->o_func.intrinsic.fns[place] != NULL;
}

/* Whether `predefined` is an unsigned integer. The bits of bdt_used differ between releases, so they are read from
 * types that use exactly one. */
static bool is_unsigned(const ompi_datatype_t *predefined)
{
    uint32_t types = opal_datatype_uint1.bdt_used | opal_datatype_uint2.bdt_used | opal_datatype_uint4.bdt_used |
                     opal_datatype_uint8.bdt_used | MPI_UNSIGNED_LONG->super.bdt_used;
    /* Open MPI may give MPI_OFFSET and MPI_LONG the bit of an unsigned type, although both are signed. */
    return predefined->super.bdt_used & types && predefined != MPI_OFFSET && predefined != MPI_LONG;
}

struct rsamsh_basic rsamsh_classify(const ompi_datatype_t *predefined)
{
    const opal_datatype_t *type = &predefined->super;
    bool is_fortran = (type->flags & OMPI_DATATYPE_FLAG_DATA_LANGUAGE) == OMPI_DATATYPE_FLAG_DATA_FORTRAN;
    int data = type->flags & OMPI_DATATYPE_FLAG_DATA_TYPE;
    /* Fortran's reals of more than 8 bytes, alone or in a complex number, are not treated as C's long double, whose
     * format may differ. */
    if (data == OMPI_DATATYPE_FLAG_DATA_COMPLEX && type->nbElems == 1)
        return (struct rsamsh_basic){RSAMSH_CLASS_COMPLEX, !is_fortran || type->size <= 16};
    if (type->nbElems != 1)
        return (struct rsamsh_basic){has_location(predefined) ? RSAMSH_CLASS_PAIR : RSAMSH_CLASS_NONE, false};
    if (data == OMPI_DATATYPE_FLAG_DATA_FLOAT)
        return (struct rsamsh_basic){RSAMSH_CLASS_REAL, !is_fortran || type->size <= 8};
    if (data == 0 && is_fortran)
        return (struct rsamsh_basic){RSAMSH_CLASS_LOGICAL, OMPI_FORTRAN_VALUE_TRUE == 1};
    if (type->bdt_used & opal_datatype_bool.bdt_used)
        return (struct rsamsh_basic){RSAMSH_CLASS_LOGICAL, true};
    return (struct rsamsh_basic){is_unsigned(predefined) ? RSAMSH_CLASS_UNSIGNED : RSAMSH_CLASS_SIGNED, true};
}

unsigned rsamsh_pair_of(const ompi_datatype_t *predefined)
{
    static const MPI_Datatype pairs[] = {MPI_DOUBLE_INT, MPI_2INT, MPI_FLOAT_INT, MPI_LONG_INT, MPI_SHORT_INT};
    unsigned index = 0;
    while (index < sizeof pairs / sizeof *pairs && pairs[index] != predefined)
        index++;
    return index;
}

ompi_datatype_t *rsamsh_single_predefined(ompi_datatype_t *datatype)
{
    return ompi_datatype_get_single_predefined_type_from_args(datatype);
}

bool rsamsh_op_commutes(MPI_Op op)
{
    return ompi_op_is_commute(op);
}

void rsamsh_apply_op(MPI_Op op, void *left, void *right, int count, ompi_datatype_t *datatype)
{
    ompi_op_reduce(op, left, right, count, datatype);
}
