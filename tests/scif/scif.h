/* Declares the part of libscif's interface that the stand-in implements. */
#pragma once

#include <poll.h>
#include <stdint.h>
#include <sys/types.h>

struct scif_portID {
    uint16_t node, port;
};

enum {
    SCIF_BLOCK = 1, /* For accept, send and receive alike. */
    SCIF_PROT_READ = 1,
    SCIF_PROT_WRITE = 2,
    SCIF_MAP_FIXED = 0x10,
    SCIF_RMA_USECPU = 1,
    SCIF_RMA_USECACHE = 2,
    SCIF_RMA_SYNC = 4,
    SCIF_RMA_ORDERED = 8,
    SCIF_FENCE_INIT_SELF = 1,
    SCIF_FENCE_INIT_PEER = 2,
    SCIF_SIGNAL_LOCAL = 0x10,
    SCIF_SIGNAL_REMOTE = 0x20,
    SCIF_ADMIN_PORT_END = 1024,
    SCIF_PORT_RSVD = 1088,
};

int scif_get_nodeIDs(uint16_t *nodes, int len, uint16_t *self);
int scif_open(void);
int scif_close(int epd);
int scif_bind(int epd, uint16_t port);
int scif_listen(int epd, int backlog);
int scif_connect(int epd, struct scif_portID *to);
int scif_accept(int epd, struct scif_portID *from, int *accepted, int flags);
int scif_poll(struct pollfd *epds, unsigned count, long milliseconds);
int scif_send(int epd, void *bytes, int len, int flags);
int scif_recv(int epd, void *bytes, int len, int flags);

off_t scif_register(int epd, void *start, size_t len, off_t offset, int prot, int flags);
int scif_unregister(int epd, off_t offset, size_t len);
void *scif_mmap(void *start, size_t len, int prot, int flags, int epd, off_t offset);
int scif_munmap(void *start, size_t len);

int scif_readfrom(int epd, off_t local, size_t len, off_t remote, int flags);
int scif_writeto(int epd, off_t local, size_t len, off_t remote, int flags);
int scif_vreadfrom(int epd, void *local, size_t len, off_t remote, int flags);
int scif_vwriteto(int epd, void *local, size_t len, off_t remote, int flags);
int scif_fence_mark(int epd, int flags, int *mark);
int scif_fence_wait(int epd, int mark);
int scif_fence_signal(int epd, off_t local, uint64_t local_value, off_t remote,
                      uint64_t remote_value, int flags);
