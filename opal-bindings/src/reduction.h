/* Identifies MPI's predefined operations, and classifies the types that they work on. The references to libmpi are
 * weak, since a program may load OPAL without it. */
#include "libmpi.h"

/* The order matters: the Rust side indexes a table by these numbers, and tests ranges of them. */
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
/* The table behind rsamsh_op_of, for fast paths that make no call. Its index is an operation's Fortran handle, the int
 * at rsamsh_op_handle_offset. A user's operations have higher handles. */
enum { RSAMSH_NAMED_OPS = RSAMSH_OP_OF_USER + 1 };
extern const size_t rsamsh_op_handle_offset;
extern const enum rsamsh_op rsamsh_op_by_handle[RSAMSH_NAMED_OPS];

/* The predefined types that a program can name have fixed Fortran handles below RSAMSH_NAMED_TYPES, so a handle can
 * index a cache. */
enum { RSAMSH_NAMED_TYPES = 73, RSAMSH_HANDLE_OFFSET = offsetof(ompi_datatype_t, d_f_to_c_index) };

/* The groups of types for which MPI defines the same operations. PAIR is for MPI_MAXLOC and MPI_MINLOC. */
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
    /* Whether the type has the same layout and arithmetic as C's type of this class and size. */
    bool is_like_c;
};
struct rsamsh_basic rsamsh_classify(const ompi_datatype_t *predefined);

/* The index of `predefined` among MPI_DOUBLE_INT, MPI_2INT, MPI_FLOAT_INT, MPI_LONG_INT and MPI_SHORT_INT, or else 5. */
unsigned rsamsh_pair_of(const ompi_datatype_t *predefined);

/* Returns the one predefined type that `datatype` is built from, or null if it mixes several. */
ompi_datatype_t *rsamsh_single_predefined(ompi_datatype_t *datatype);

bool rsamsh_op_commutes(MPI_Op op);
/* Sets `right` to `left op right`, for any operation on any datatype, in the calling convention of its language. */
void rsamsh_apply_op(MPI_Op op, void *left, void *right, int count, ompi_datatype_t *datatype);
