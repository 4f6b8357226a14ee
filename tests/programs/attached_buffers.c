/* A buffered send waits in the buffer of its communicator, or else of its Session, or else of the process. Its space
 * must go back to that same buffer, even if the communicator has changed or gone, or detaching the buffer would
 * hang. */
// ranks: 2
#include "events.h"

/* A message of BYTES is too long to be sent eagerly, so it stays in the buffer until its receive is posted. */
enum { BYTES = 1 << 20, ROOM = 2 * BYTES };
static uint8_t data[BYTES], rooms[2][ROOM];
static int seed;

static void send_from(MPI_Comm comm, const uint8_t *room)
{
    fill(data, BYTES, ++seed);
    MPI_Bsend(data, BYTES, MPI_BYTE, 1, 0, comm);
    CHECK(!room || memmem(room, ROOM, data, BYTES), "message %d is not in its buffer", seed);
    memset(data, 0, BYTES);
}

/* Has rank 1 receive the message, but only once rank 0 has also reached this call. */
static void deliver(MPI_Comm comm)
{
    static int turn;
    char note[20];
    sprintf(note, "sent-%d", ++turn);
    if (rank == 0) {
        announce(note);
        return;
    }
    await(note);
    MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    verify(data, BYTES, turn, "a buffered message");
}

static MPI_Comm duplicate_for(MPI_Session session)
{
    MPI_Group group;
    MPI_Comm first, comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "attached", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &first);
    MPI_Comm_dup(first, &comm);
    MPI_Comm_free(&first);
    MPI_Group_free(&group);
    return comm;
}

int main(void)
{
    MPI_Session session;
    MPI_Comm comm;
    void *room;
    int size;
    start();
    MPI_Buffer_attach(rooms[0], ROOM);
    MPI_Comm_dup(WORLD, &comm);

    /* The communicator gets its own buffer while one of its messages still waits in the buffer that it used before. */
    if (rank == 0)
        send_from(comm, rooms[0]);
    MPI_Comm_attach_buffer(comm, rooms[1], ROOM);
    deliver(comm);
    MPI_Buffer_flush();
    if (rank == 0)
        send_from(comm, rooms[1]);
    deliver(comm);
    MPI_Comm_detach_buffer(comm, &room, &size);

    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    if (rank == 0)
        send_from(comm, NULL);
    deliver(comm);
    MPI_Comm_detach_buffer(comm, &room, &size);

    if (rank == 0) {
        send_from(comm, rooms[0]);
        MPI_Comm_free(&comm);
    }
    deliver(comm);
    MPI_Buffer_flush();
    if (rank == 1)
        MPI_Comm_free(&comm);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_attach_buffer(session, rooms[1], ROOM);
    comm = duplicate_for(session);
    if (rank == 0)
        send_from(comm, rooms[1]);
    deliver(comm);
    MPI_Session_detach_buffer(session, &room, &size);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    MPI_Buffer_detach(&room, &size);
    return finish("attached_buffers");
}
