/* Counts the descriptors and the mappings that this process holds, for the programs that look for leaks. */
#ifndef HOLDINGS_H
#define HOLDINGS_H

#include "check.h"

#include <dirent.h>

/* The count includes ".", ".." and the descriptor of the listing itself. */
static inline int descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Counts the lines of /proc/self/maps that contain `text`. */
static inline int mappings_with(const char *text)
{
    int count = 0;
    char *line = NULL;
    FILE *file = fopen("/proc/self/maps", "r");
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        count += strstr(line, text) != NULL;
    free(line);
    fclose(file);
    return count;
}

static inline int mappings(void)
{
    return mappings_with("");
}

#endif
