/* Stands in for a header that op.h includes and Open MPI does not install. op.h needs this macro only to call a Fortran
 * program's own operation. */
#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
