/* libmpi's internal headers. */
#ifndef RSAMSH_LIBMPI_H
#define RSAMSH_LIBMPI_H
#include "ompi_config.h"

/* Where the PML is called directly, its own header may be missing, and its table is merely not used. */
enum { RSAMSH_PML_IS_CALLED_DIRECTLY = MCA_ompi_pml_DIRECT_CALL };
#undef MCA_ompi_pml_DIRECT_CALL
#define MCA_ompi_pml_DIRECT_CALL 0

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/pml.h"

/* How the tables of the coll and the osc pass a count of elements, the counts and the displacements of all ranks,
 * and a window's unit. */
#if OPAL_MAJOR_VERSION >= 6
typedef size_t rsamsh_count_t;
typedef ompi_count_array_t rsamsh_per_rank_t;
typedef ptrdiff_t rsamsh_unit_t;
#else
typedef int rsamsh_count_t;
typedef const int *rsamsh_per_rank_t;
typedef int rsamsh_unit_t;
#endif

/* Whether the running libmpi's objects of a class have the size that the headers say. It changes within a series. */
#define FITS(class) (OBJ_CLASS(class)->cls_sizeof == sizeof(class))
/* Whether the members of a communicator can be read. */
#define GROUPS_FIT (!OMPI_GROUP_SPARSE && FITS(ompi_communicator_t) && FITS(ompi_group_t))
#endif
