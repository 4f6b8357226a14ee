/* All of a user's Open MPIs look for plugins in ~/.openmpi/components, and a build of rsamsh fits only one.
 * So this file stands there under the plugin's names. It hands the running Open MPI the components of
 * rsamsh/PREFIX/mca_btl_rsamsh.so beside it, and else components that decline without a word.
 *
 * It serves every series, so it uses no header of Open MPI's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The installer and the doctor tell it from a plugin by this. */
const char rsamsh_stamp[] = "@(#)rsamsh's loader";

/* mca_base_component_2_1_0_t, and the metadata that follows it in every framework. */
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

#define FRAMEWORKS(each) each(btl) each(coll) each(mpool) each(osc) each(pml)

/* Open MPI asks dlsym for a component, and dlsym asks an indirect function's resolver for the address. */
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

/* The first field of opal_install_dirs. A program such as ompi_info has the live copy of that itself, and a
 * library that Python loaded privately answers only by its handle. */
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
        asprintf(&file, "%s/rsamsh%s/mca_btl_rsamsh.so", dirname(strdupa(self.dli_fname)), prefix) < 0)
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
