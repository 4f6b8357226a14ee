/* Makes the program that it is linked into one that can load more code while it runs, as an interpreter can. */
#include <dlfcn.h>

void *load_plugin(const char *name)
{
    return dlopen(name, RTLD_NOW);
}
