/* Includes libmpi's internal headers, and defines the types and layout checks that the other C files share. */
#ifndef RSAMSH_LIBMPI_H
#define RSAMSH_LIBMPI_H
#include "ompi_config.h"

/* An Open MPI that calls its PML directly includes that PML's header, which may not be installed. Turning the macro off
 * avoids the include, and the constant remembers that the table mca_pml is not used. */
enum { RSAMSH_PML_IS_CALLED_DIRECTLY = MCA_ompi_pml_DIRECT_CALL };
#undef MCA_ompi_pml_DIRECT_CALL
#define MCA_ompi_pml_DIRECT_CALL 0

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/pml.h"

/* The types in which the coll and osc interfaces pass a count of elements, arrays of counts and of displacements by rank,
 * an array of displacements in bytes by neighbour, and a window's displacement unit. 6.0 changed them all. */
#if OPAL_MAJOR_VERSION >= 6
typedef size_t rsamsh_count_t;
typedef ompi_count_array_t rsamsh_per_rank_t;
typedef ompi_disp_array_t rsamsh_starts_t, rsamsh_offsets_t;
typedef ptrdiff_t rsamsh_unit_t;
#else
typedef int rsamsh_count_t;
typedef const int *rsamsh_per_rank_t, *rsamsh_starts_t;
typedef const MPI_Aint *rsamsh_offsets_t;
typedef int rsamsh_unit_t;
#endif

/* Whether objects of `class` have the same size in the running libmpi as in the headers. Sizes can change between
 * releases of one series. */
#define FITS(class) (OBJ_CLASS(class)->cls_sizeof == sizeof(class))
/* Whether a communicator's members can be read from grp_proc_pointers, which needs dense groups and matching
 * layouts. */
#define GROUPS_FIT (!OMPI_GROUP_SPARSE && FITS(ompi_communicator_t) && FITS(ompi_group_t))
#endif
