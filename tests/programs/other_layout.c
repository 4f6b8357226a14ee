/* Linked into another program, this file makes Open MPI's communicator struct larger, as a later release may do. */
#include <stddef.h>

/* This is the layout of Open MPI's opal_class_t, which holds the size of each object of a class. */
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
