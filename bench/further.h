// Lets extras.c and costs.c use the helpers and cases of mpibench.c, while each has a `main` of its own.
#define main mpibench_main
#include "mpibench.c"
#undef main
