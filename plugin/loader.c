/* The loader, which picks the build of rsamsh that fits the running Open MPI.
 *
 * All of a user's Open MPIs look for plugins in ~/.openmpi/components, but a build of rsamsh fits only one Open MPI.
 * So the loader is installed there under the plugin's names. It hands the Open MPI in PREFIX the components of
 * rsamsh/PREFIX/mca_btl_rsamsh.so in that folder. If there is no such build, it hands over stubs that decline silently.
 *
 * One loader serves every series of Open MPI, so it includes none of their headers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* CMake generates this header from scripts/lib/layout.sh. */
#include "layout.h"

/* The doctor searches a file for this text to tell the loader from a plugin. */
const char rsamsh_stamp[] = LOADER_STAMP;

/* The layout of Open MPI's mca_base_component_2_1_0_t. `rest` also covers the metadata that follows that struct in
 * every framework's component. */
struct component {
    int mca_version[3];
    char project[16];
    int project_version[3];
    char framework[32];
    int framework_version[3];
    char name[64];
    int version[3];
    void *open, *close, *query;
    int (*register_parameters)(void);
    char rest[64];
};

enum { OPAL_ERR_NOT_AVAILABLE = -16 };

static int decline(void)
{
    return OPAL_ERR_NOT_AVAILABLE;
}

/* Exports mca_TYPE_rsamsh_component. Open MPI looks that symbol up with dlsym, and for an ifunc symbol dlsym returns
 * whatever its resolver returns. So the address can be chosen at run time: the build's component, or else a stub. */
#define EXPORT(type)                                                                                     \
    static struct component absent_##type = {                                                            \
        .mca_version = {2, 1, 0}, .framework = #type, .name = "rsamsh", .register_parameters = decline}; \
    static void *built_##type;                                                                           \
    static void (*resolve_##type(void))(void)                                                            \
    {                                                                                                    \
        return (void (*)(void))(built_##type ? built_##type : &absent_##type);                           \
    }                                                                                                    \
    void mca_##type##_rsamsh_component(void) __attribute__((ifunc("resolve_" #type)));
FRAMEWORKS(EXPORT)

static int find_opal(struct dl_phdr_info *object, size_t size, void *found)
{
    (void)size;
    *(const char **)found = object->dlpi_name;
    return strstr(object->dlpi_name, "/libopen-pal.so") != NULL;
}

/* Returns the running Open MPI's prefix, which is the first field of opal_install_dirs. The global look-up comes first,
 * because a program such as ompi_info holds the live copy of that variable itself. If Python has loaded libopen-pal
 * privately, the global look-up fails, and the library is asked by its handle. */
static const char *running_prefix(void)
{
    const char *file, **folders = dlsym(RTLD_DEFAULT, "opal_install_dirs");
    void *opal;
    if (!folders && dl_iterate_phdr(find_opal, &file) && (opal = dlopen(file, RTLD_LAZY | RTLD_NOLOAD)))
        folders = dlsym(opal, "opal_install_dirs");
    return folders ? folders[0] : NULL;
}

static void *open_build(void)
{
    char prefix[PATH_MAX], *file;
    const char *running = running_prefix();
    Dl_info self;
    if (!running || !realpath(running, prefix) || !dladdr(rsamsh_stamp, &self) ||
        asprintf(&file, "%s/" BUILDS_DIR "%s/mca_btl_rsamsh.so", dirname(strdupa(self.dli_fname)), prefix) < 0)
        return NULL;
    void *build = NULL;
    if (access(file, F_OK) == 0 && !(build = dlopen(file, RTLD_LAZY)))
        fprintf(stderr, "rsamsh: not used: %s; rsamsh doctor says how to reinstall it\n", dlerror());
    free(file);
    return build;
}

__attribute__((constructor)) static void load(void)
{
    void *build = open_build();
    if (!build)
        return;
#define LOOK_UP(type) built_##type = dlsym(build, "mca_" #type "_rsamsh_component");
    FRAMEWORKS(LOOK_UP)
}
