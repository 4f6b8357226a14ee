/* Declares what the files of the stand-in share. An endpoint is a Unix socket. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "scif.h"

enum { NODES = 8, PAGE = 4096, STREAM = 4095, WINDOWS = 2048 };

#define FAIL(code) return errno = (code), -1

struct window {
    /* 0 while the entry is free, and else one more than the window's offset. */
    _Atomic off_t key;
    char *start;
    size_t len;
    int prot;
    /* The owner's descriptor of the file behind it, or -1. */
    int file;
    off_t file_offset;
};

/* One end of a connection, in memory that both ends share. */
struct side {
    pid_t pid;
    struct scif_portID id;
    atomic_int unread;
    atomic_int windows_used;
    struct window windows[WINDOWS];
};

struct piece;

struct endpoint {
    int socket;
    uint16_t port;
    bool is_listening;
    /* Null until it is connected. They are the halves of one mapping. */
    struct side *own, *peer;
    int peer_memory;
    pthread_mutex_t stream, table, copying;
    off_t next_offset;
    /* What has been issued and not copied, under `table`, and how many transfers there have been. */
    struct piece *held;
    size_t held_count, held_room;
    int issued;
    bool has_failed;
};

/* machine.c */
enum fault { SEED, REFUSE, SHORT, INTERRUPT, REGISTER, PINNED, DIE, LOSE, ABSENT, FAULTS };
enum entry { CONNECTS, REGISTERS, UNREGISTERS, MAPS, UNMAPS, READS, WRITES, WAITS, ABANDONED, ENTRIES };
extern char folder[];
extern uint16_t own_node;
extern long faults[FAULTS];
extern atomic_long ledger[ENTRIES];
unsigned roll(unsigned sides);
bool strikes(enum fault fault);
bool is_lost(uint16_t node);
void note_transfer(void);
void start_thread(void *(*work)(void *));
_Noreturn void violation(const char *what);

/* endpoint.c */
struct endpoint *connected(int epd);
/* Returns the errno that says why the connection has ended, or 0 while it lasts. */
int ending(struct endpoint *endpoint);
void cut_off_lost_nodes(void);

/* window.c */
bool find_window(struct side *side, off_t offset, struct window *found);
void drop_window(struct endpoint *endpoint, struct window *window);

/* dma.c */
void copy_up_to(struct endpoint *endpoint, int mark);
void cancel_signals(struct endpoint *endpoint, const char *start, size_t len);
