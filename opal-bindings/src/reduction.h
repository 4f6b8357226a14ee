/* MPI's predefined operations, and the types that they work on. As in pml.c, the references are weak. */
#include "libmpi.h"

enum rsamsh_op {
    RSAMSH_OP_SUM,
    RSAMSH_OP_REPLACE,
    RSAMSH_OP_NO_OP,
    RSAMSH_OP_MAX,
    RSAMSH_OP_MIN,
    RSAMSH_OP_PROD,
    RSAMSH_OP_LAND,
    RSAMSH_OP_LOR,
    RSAMSH_OP_LXOR,
    RSAMSH_OP_BAND,
    RSAMSH_OP_BOR,
    RSAMSH_OP_BXOR,
    RSAMSH_OP_MAXLOC,
    RSAMSH_OP_MINLOC,
    RSAMSH_OP_OF_USER,
};
enum rsamsh_op rsamsh_op_of(MPI_Op op);

/* The types that a program can name have the first Fortran handles, and always the same. */
enum { RSAMSH_NAMED_TYPES = 73, RSAMSH_HANDLE_OFFSET = offsetof(ompi_datatype_t, d_f_to_c_index) };

enum rsamsh_class {
    RSAMSH_CLASS_NONE,
    RSAMSH_CLASS_SIGNED,
    RSAMSH_CLASS_UNSIGNED,
    RSAMSH_CLASS_REAL,
    RSAMSH_CLASS_COMPLEX,
    RSAMSH_CLASS_LOGICAL,
    RSAMSH_CLASS_PAIR,
};

struct rsamsh_basic {
    enum rsamsh_class class;
    /* It is laid out, and behaves, as C's type of that class and size. */
    bool is_like_c;
};
struct rsamsh_basic rsamsh_classify(const ompi_datatype_t *predefined);

/* The one predefined type that a datatype is made of, or null. */
ompi_datatype_t *rsamsh_single_predefined(ompi_datatype_t *datatype);
