/* Implements registering memory, and mapping a peer's registered memory. */
#include "standin.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Finds the window that holds `offset`, and sets `found` to its part from `offset` on. */
bool find_window(struct side *side, off_t offset, struct window *found)
{
    for (int at = 0; at < side->windows_used; at++) {
        struct window *window = &side->windows[at];
        off_t key = window->key, into = offset - (key - 1);
        if (key && into >= 0 && (size_t)into < window->len) {
            *found = (struct window){key,          window->start + into, window->len - into,
                                     window->prot, window->file,         window->file_offset + into};
            if (window->key == key)
                return true;
        }
    }
    return false;
}

/* Finds the shared file that holds all of the window, if this process has it open. */
static void find_file(struct window *window)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, mode[5] = "";
    size_t room = 0;
    unsigned long from = 0, to = 0, offset = 0, inode = 0, start = (unsigned long)window->start;
    unsigned major = 0, minor = 0;
    while (maps && to <= start && getline(&line, &room, maps) > 0)
        sscanf(line, "%lx-%lx %4s %lx %x:%x %lu", &from, &to, mode, &offset, &major, &minor, &inode);
    free(line);
    if (maps)
        fclose(maps);
    DIR *files = mode[3] == 's' && start + window->len <= to ? opendir("/proc/self/fd") : NULL;
    for (struct dirent *entry; files && window->file < 0 && (entry = readdir(files));) {
        struct stat file;
        int number = atoi(entry->d_name);
        if (fstat(number, &file) == 0 && file.st_ino == inode && file.st_dev == makedev(major, minor))
            window->file = fcntl(number, F_DUPFD_CLOEXEC, 0);
    }
    window->file_offset = offset + (start - from);
    if (files)
        closedir(files);
}

static off_t add_window(struct endpoint *endpoint, char *start, size_t len, off_t offset, int prot)
{
    struct side *own = endpoint->own;
    int place = own->windows_used;
    for (int at = place - 1; at >= 0; at--) {
        off_t key = own->windows[at].key;
        if (!key)
            place = at;
        else if (key - 1 < offset + (off_t)len && offset < key - 1 + (off_t)own->windows[at].len)
            FAIL(EADDRINUSE);
    }
    if (place == WINDOWS)
        FAIL(EAGAIN);
    struct window *window = &own->windows[place];
    *window = (struct window){.start = start, .len = len, .prot = prot, .file = -1};
    find_file(window);
    window->key = offset + 1;
    own->windows_used += place == own->windows_used;
    ledger[REGISTERS]++;
    return offset;
}

off_t scif_register(int epd, void *start, size_t len, off_t offset, int prot, int flags)
{
    struct endpoint *endpoint = connected(epd);
    if (!endpoint)
        return -1;
    bool is_fixed = flags & SCIF_MAP_FIXED;
    if (!len || ((uintptr_t)start | len) % PAGE || (is_fixed && (offset < 0 || offset % PAGE)) || !prot ||
        prot & ~(SCIF_PROT_READ | SCIF_PROT_WRITE) || flags & ~SCIF_MAP_FIXED)
        FAIL(EINVAL);
    int ended = ending(endpoint);
    if (ended || strikes(INTERRUPT))
        FAIL(ended ? ended : EINTR);
    if (msync(start, len, MS_ASYNC) != 0)
        FAIL(EFAULT);
    if (strikes(REGISTER))
        FAIL(EAGAIN);
    if (faults[PINNED] && len > (size_t)faults[PINNED])
        FAIL(ENOMEM);
    pthread_mutex_lock(&endpoint->table);
    if (!is_fixed) {
        /* The gap keeps a stray range from running on into the next window. */
        offset = endpoint->next_offset + (1 + roll(64)) * PAGE;
        endpoint->next_offset = offset + len;
    }
    offset = add_window(endpoint, start, len, offset, prot);
    pthread_mutex_unlock(&endpoint->table);
    return offset;
}

void drop_window(struct endpoint *endpoint, struct window *window)
{
    if (msync(window->start, window->len, MS_ASYNC) != 0)
        violation("a window outlived its memory");
    cancel_signals(endpoint, window->start, window->len);
    int file = window->file;
    window->key = 0;
    if (file >= 0)
        close(file);
}

int scif_unregister(int epd, off_t offset, size_t len)
{
    struct endpoint *endpoint = connected(epd);
    if (!endpoint)
        return -1;
    if (strikes(INTERRUPT))
        FAIL(EINTR);
    int dropped = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int at = 0; at < endpoint->own->windows_used; at++) {
            struct window *window = &endpoint->own->windows[at];
            off_t from = window->key - 1, to = from + window->len;
            if (from < 0 || to <= offset || offset + (off_t)len <= from)
                continue;
            if (from < offset || offset + (off_t)len < to)
                FAIL(EINVAL);
            if (pass == 1) {
                drop_window(endpoint, window);
                dropped++;
            }
        }
    ledger[UNREGISTERS] += dropped;
    if (!dropped)
        FAIL(ENXIO);
    return 0;
}

void *scif_mmap(void *start, size_t len, int prot, int flags, int epd, off_t offset)
{
    struct endpoint *endpoint = connected(epd);
    struct window window = {0};
    if (!endpoint)
        return MAP_FAILED;
    int error = !len || (len | offset) % PAGE || flags & ~SCIF_MAP_FIXED ? EINVAL : ending(endpoint);
    if (!error && (!find_window(endpoint->peer, offset, &window) || window.len < len))
        error = ENXIO;
    if (!error)
        error = prot & ~window.prot ? EACCES : window.file < 0 ? ENOTSUP : strikes(INTERRUPT) ? EINTR : 0;
    if (error)
        return errno = error, MAP_FAILED;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", endpoint->peer->pid, window.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return errno = ECONNRESET, MAP_FAILED;
    start = mmap(start, len, prot, MAP_SHARED | (flags ? MAP_FIXED : 0), file, window.file_offset);
    close(file);
    ledger[MAPS] += start != MAP_FAILED;
    return start;
}

int scif_munmap(void *start, size_t len)
{
    ledger[UNMAPS]++;
    return munmap(start, len);
}
