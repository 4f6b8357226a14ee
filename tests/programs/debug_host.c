/* Stands in for a debug build of Open MPI, whose objects are larger. Only the size that the base
 * class reports is changed, which Open MPI itself does not mind. */
// ranks: 2
// cores: shared
#include "check.h"

#include <dlfcn.h>

struct class {
    const char *name;
    void *parent, *construct, *destruct;
    int initialized, depth;
    void *constructors, *destructors;
    size_t size;
};

int main(void)
{
    struct class *object = dlsym(RTLD_DEFAULT, "opal_object_t_class");
    CHECK(object && object->size == 16, "the class is not laid out as expected");
    object->size += 24;
    start();
    return finish("debug_host");
}
