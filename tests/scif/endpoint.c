/* Implements endpoints, connecting and the byte stream. A port is a socket file in the machine's folder. */
#include "standin.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_FILES = 1 << 16, WIRE = 2 * sizeof(struct side) };

static struct endpoint *_Atomic endpoints[MOST_FILES];
static pthread_mutex_t closing = PTHREAD_MUTEX_INITIALIZER;

static struct endpoint *find(int epd)
{
    struct endpoint *endpoint = epd >= 0 && epd < MOST_FILES ? endpoints[epd] : NULL;
    errno = epd < 0 ? EBADF : ENOTTY;
    return endpoint;
}

struct endpoint *connected(int epd)
{
    struct endpoint *endpoint = find(epd);
    return endpoint && !endpoint->peer ? (errno = ENOTCONN, NULL) : endpoint;
}

static bool has_lost_a_node(struct endpoint *endpoint)
{
    return is_lost(own_node) || is_lost(endpoint->peer->id.node);
}

int ending(struct endpoint *endpoint)
{
    struct pollfd state = {.fd = endpoint->socket};
    bool has_hung_up = poll(&state, 1, 0) > 0;
    return has_lost_a_node(endpoint) ? ENODEV : has_hung_up ? ECONNRESET : 0;
}

void cut_off_lost_nodes(void)
{
    pthread_mutex_lock(&closing);
    for (int epd = 0; epd < MOST_FILES; epd++)
        if (connected(epd) && has_lost_a_node(endpoints[epd]))
            shutdown(epd, SHUT_RDWR);
    pthread_mutex_unlock(&closing);
}

static int adopt(int socket)
{
    if (socket < 0)
        return -1;
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint || socket >= MOST_FILES)
        violation("there are too many endpoints");
    endpoint->socket = socket;
    endpoint->next_offset = (off_t)1 << 62;
    endpoints[socket] = endpoint;
    return socket;
}

static struct sockaddr_un address_of(uint16_t node, uint16_t port)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s/%d.%d", folder, node, port) >=
        (int)sizeof address.sun_path)
        violation("the path of the library's folder is too long");
    return address;
}

int scif_open(void)
{
    if (faults[ABSENT])
        FAIL(ENOENT);
    return adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
}

int scif_close(int epd)
{
    struct endpoint *endpoint = find(epd);
    if (!endpoint)
        return -1;
    pthread_mutex_lock(&closing);
    endpoints[epd] = NULL;
    pthread_mutex_unlock(&closing);
    if (endpoint->peer) {
        cancel_signals(endpoint, NULL, SIZE_MAX);
        copy_up_to(endpoint, endpoint->issued);
        for (int at = 0; at < endpoint->own->windows_used; at++)
            if (endpoint->own->windows[at].key) {
                ledger[ABANDONED]++;
                drop_window(endpoint, &endpoint->own->windows[at]);
            }
        munmap(endpoint->own < endpoint->peer ? endpoint->own : endpoint->peer, WIRE);
        close(endpoint->peer_memory);
    }
    if (endpoint->port)
        unlink(address_of(own_node, endpoint->port).sun_path);
    free(endpoint->held);
    free(endpoint);
    return close(epd);
}

int scif_bind(int epd, uint16_t port)
{
    struct endpoint *endpoint = find(epd);
    if (!endpoint)
        return -1;
    if (endpoint->port || endpoint->peer)
        FAIL(endpoint->peer ? EISCONN : EINVAL);
    if (port && port < SCIF_ADMIN_PORT_END && geteuid() != 0)
        FAIL(EACCES);
    for (int tried = port ? port : SCIF_PORT_RSVD; tried <= (port ? port : UINT16_MAX); tried++) {
        struct sockaddr_un address = address_of(own_node, tried);
        if (bind(epd, (struct sockaddr *)&address, sizeof address) == 0)
            return endpoint->port = tried;
        if (errno != EADDRINUSE)
            return -1;
    }
    FAIL(port ? EINVAL : ENOSPC);
}

int scif_listen(int epd, int backlog)
{
    struct endpoint *endpoint = find(epd);
    if (!endpoint)
        return -1;
    if (endpoint->peer || endpoint->is_listening || !endpoint->port)
        FAIL(endpoint->port || endpoint->peer ? EISCONN : EINVAL);
    endpoint->is_listening = true;
    return listen(epd, backlog);
}

static void await(int socket, short events)
{
    while (poll(&(struct pollfd){socket, events, 0}, 1, -1) < 0) {
    }
}

/* Sends or receives a descriptor. Returns it, or -1 if the other end has gone. */
static int pass_file(int socket, int file, bool sends)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof file)];
    } control = {{.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    await(socket, sends ? POLLOUT : POLLIN);
    if ((sends ? sendmsg(socket, &message, MSG_NOSIGNAL) : recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != 1)
        return -1;
    memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    return file;
}

/* Takes side 0 or 1 of `wire`, and swaps access to memory with the other end: that is the DMA engine. */
static bool join(struct endpoint *endpoint, int wire, int side, uint16_t port)
{
    struct side *sides = mmap(NULL, WIRE, PROT_READ | PROT_WRITE, MAP_SHARED, wire, 0);
    int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    if (sides == MAP_FAILED || memory < 0)
        violation("a connection could not be made");
    sides[side].pid = getpid();
    sides[side].id = (struct scif_portID){own_node, port};
    bool is_joined = pass_file(endpoint->socket, memory, true) >= 0 &&
                     (endpoint->peer_memory = pass_file(endpoint->socket, -1, false)) >= 0;
    close(memory);
    if (!is_joined)
        return munmap(sides, WIRE), false;
    endpoint->own = &sides[side];
    endpoint->peer = &sides[1 - side];
    return true;
}

int scif_connect(int epd, struct scif_portID *to)
{
    struct endpoint *endpoint = find(epd);
    if (!endpoint)
        return -1;
    if (endpoint->peer || endpoint->is_listening)
        FAIL(endpoint->peer ? EISCONN : EOPNOTSUPP);
    if (strikes(INTERRUPT))
        FAIL(EINTR);
    ledger[CONNECTS]++;
    if (is_lost(own_node) || is_lost(to->node))
        FAIL(ENODEV);
    if (!endpoint->port && scif_bind(epd, 0) < 0)
        return -1;
    struct sockaddr_un address = address_of(to->node, to->port);
    if (strikes(REFUSE) || connect(epd, (struct sockaddr *)&address, sizeof address) != 0)
        FAIL(ECONNREFUSED);
    int wire = memfd_create("scif", MFD_CLOEXEC);
    bool is_joined = ftruncate(wire, WIRE) == 0 && pass_file(epd, wire, true) >= 0 &&
                     join(endpoint, wire, 0, endpoint->port);
    close(wire);
    if (!is_joined)
        FAIL(ECONNREFUSED);
    return endpoint->port;
}

int scif_accept(int epd, struct scif_portID *from, int *accepted, int flags)
{
    struct endpoint *listener = find(epd);
    if (!listener)
        return -1;
    if (!listener->is_listening || flags & ~SCIF_BLOCK)
        FAIL(EINVAL);
    if (strikes(INTERRUPT))
        FAIL(EINTR);
    if (flags & SCIF_BLOCK)
        await(epd, POLLIN);
    int socket = adopt(accept4(epd, NULL, NULL, SOCK_NONBLOCK));
    if (socket < 0)
        return -1;
    int wire = pass_file(socket, -1, false);
    bool is_joined = wire >= 0 && join(endpoints[socket], wire, 1, listener->port);
    close(wire);
    if (!is_joined) {
        scif_close(socket);
        FAIL(EAGAIN);
    }
    *from = endpoints[socket]->peer->id;
    *accepted = socket;
    return 0;
}

int scif_poll(struct pollfd *epds, unsigned count, long milliseconds)
{
    return poll(epds, count, milliseconds < 0 ? -1 : (int)milliseconds);
}

/* Sends or receives as many of the `len` bytes as the stream allows without waiting. */
static int move_some(struct endpoint *endpoint, char *bytes, int len, bool sends)
{
    int room = STREAM - endpoint->own->unread, ended = sends ? ending(endpoint) : 0;
    if (ended || has_lost_a_node(endpoint))
        FAIL(ended ? ended : ENODEV);
    if (sends && room == 0)
        return 0;
    int moved = sends ? send(endpoint->socket, bytes, len < room ? len : room, MSG_NOSIGNAL)
                      : recv(endpoint->socket, bytes, len, 0);
    if (moved < 0 && errno == EAGAIN)
        return 0;
    if (moved <= 0)
        FAIL(has_lost_a_node(endpoint) ? ENODEV : ECONNRESET);
    *(sends ? &endpoint->own->unread : &endpoint->peer->unread) += sends ? moved : -moved;
    return moved;
}

static int stream(int epd, char *bytes, int len, int flags, bool sends)
{
    struct endpoint *endpoint = connected(epd);
    if (!endpoint)
        return -1;
    if (len < 0 || flags & ~SCIF_BLOCK)
        FAIL(EINVAL);
    if (strikes(INTERRUPT))
        FAIL(EINTR);
    if (len > 1 && strikes(SHORT))
        len = 1 + roll(len - 1);
    int done = 0, moved = 0;
    pthread_mutex_lock(&endpoint->stream);
    while (done < len && (moved = move_some(endpoint, bytes + done, len - done, sends)) >= 0) {
        done += moved;
        if (!(flags & SCIF_BLOCK))
            break;
        if (moved == 0)
            usleep(100);
    }
    pthread_mutex_unlock(&endpoint->stream);
    return done == 0 && moved < 0 ? -1 : done;
}

int scif_send(int epd, void *bytes, int len, int flags)
{
    return stream(epd, bytes, len, flags, true);
}

int scif_recv(int epd, void *bytes, int len, int flags)
{
    return stream(epd, bytes, len, flags, false);
}
