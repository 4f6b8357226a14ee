// What the programs with further cases share: the yardstick's code without its `main`, and a process's memory figures.
#define main yardstick_main
#include "mpibench.c"
#undef main

// The KiB that `format` reads from a line of the file `path`.
static double kib_in(const char *path, const char *format) {
    double kib = -1;
    char line[128];
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file)) sscanf(line, format, &kib);
    require(kib >= 0, "cannot read the process's memory figures in /proc");
    fclose(file);
    return kib;
}
