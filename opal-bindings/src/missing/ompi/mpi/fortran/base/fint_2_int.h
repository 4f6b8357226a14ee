/* Open MPI installs op.h without this header, which that needs only to call a Fortran program's own operation. */
#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
