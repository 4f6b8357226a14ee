/* Linked into another program, this has Open MPI give its communicators more room, as a later release may. */
#include <stddef.h>

/* Open MPI's description of a class. */
extern struct {
    void *name_parent_and_functions[4];
    int is_initialised, depth;
    void *constructors, *destructors;
    size_t size;
} ompi_communicator_t_class;

__attribute__((constructor)) static void widen(void)
{
    ompi_communicator_t_class.size += 8;
}
