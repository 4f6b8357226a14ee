/* Checks what programs count on when collectives are requests, or when ranks come to them at different times. An
 * argument picks one part by its name. */
// ranks: 3
#include "check.h"
#include "forms.h"

enum { MANY = 2000, CALLS = 60, VALUES = 300 };
static MPI_Request requests[MANY];
static int inputs[MANY][VALUES], sums[MANY][VALUES];

static void fill_inputs(int count, int round)
{
    for (int call = 0; call < count; call++)
        for (int at = 0; at < VALUES; at++)
            inputs[call][at] = call + at + round + rank;
}

/* Every other call is short enough for a board's slot. */
static int length(int call)
{
    return call % 2 ? VALUES : 1;
}

static void check_sums(int count, int round)
{
    for (int call = 0; call < count; call++)
        for (int at = 0; at < length(call); at++)
            EXPECT(sums[call][at] == ranks * (call + at + round) + ranks * (ranks - 1) / 2, "sum %d is wrong", call);
}

/* One rank starts them all before the others start any, with blocking calls in between. */
static void many_at_once(MPI_Comm comm)
{
    fill_inputs(MANY, 0);
    if (rank != 0)
        MPI_Barrier(comm);
    for (int call = 0; call < MANY; call++)
        MPI_Iallreduce(inputs[call], sums[call], length(call), MPI_INT, MPI_SUM, comm, &requests[call]);
    if (rank == 0)
        MPI_Barrier(comm);
    for (int call = MANY - 1; call >= 0; call--)
        MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
    check_sums(MANY, 0);
}

/* The last rank starts and ends the requests one by one, in the opposite order to the others. */
static void starts_in_any_order(MPI_Comm comm)
{
    for (int call = 0; call < CALLS; call++)
        INIT(Allreduce)(inputs[call], sums[call], length(call), MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[call]);
    for (int round = 0; round < 12; round++) {
        fill_inputs(CALLS, round);
        for (int call = CALLS - 1; rank == ranks - 1 && call >= 0; call--)
            MPI_Start(&requests[call]), MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
        if (rank != ranks - 1)
            MPI_Startall(CALLS, requests), MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
        check_sums(CALLS, round);
    }
    for (int call = 0; call < CALLS; call++)
        MPI_Request_free(&requests[call]);
}

/* In no call does a rank that only sends wait for the others, although the team is formed along the way. */
static void senders_never_wait(MPI_Comm parent)
{
    for (int form = BLOCKING; form <= IMMEDIATE; form++)
        for (int kind = 0; kind < 4; kind++) {
            MPI_Comm comm;
            MPI_Comm_dup(parent, &comm);
            for (int call = 0; call < CALLS; call++) {
                int value = rank == 0 ? call : 0, all[16] = {0}, last = ranks - 1;
                if (rank != 0)
                    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
                switch (kind) {
                case 0: IN_FORM(form, Bcast, bcast, &value, 1, MPI_INT, 0, comm); all[0] = value; break;
                case 1: IN_FORM(form, Gather, gather, &value, 1, MPI_INT, all, 1, MPI_INT, last, comm); break;
                case 2: IN_FORM(form, Reduce, reduce, &value, all, 1, MPI_INT, MPI_SUM, last, comm); break;
                default: IN_FORM(form, Scan, scan, &value, all, 1, MPI_INT, MPI_SUM, comm);
                }
                for (int other = 1; rank == 0 && other < ranks; other++)
                    MPI_Ssend(NULL, 0, MPI_BYTE, other, 0, comm);
                EXPECT(rank != last || all[0] == call, "call %d of kind %d gave %d", call, kind, all[0]);
            }
            MPI_Comm_free(&comm);
        }
}

/* MPI_Dist_graph_create sends its edges with tags that Open MPI's own 24th and 25th non-blocking collectives use. */
static void graph_beside_requests(MPI_Comm comm)
{
    MPI_Comm graph;
    int next = (rank + 1) % ranks, after = (rank + 2) % ranks, one = 1, ins, outs, is_weighted, source, destination;
    fill_inputs(CALLS, 0);
    for (int call = 0; call < CALLS; call++)
        MPI_Iallreduce(inputs[call], sums[call], length(call), MPI_INT, MPI_SUM, comm, &requests[call]);
    MPI_Dist_graph_create(comm, 1, &next, &one, &after, &one, MPI_INFO_NULL, 0, &graph);
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    check_sums(CALLS, 0);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &is_weighted);
    MPI_Dist_graph_neighbors(graph, 1, &source, &one, 1, &destination, &one);
    EXPECT(ins == 1 && outs == 1 && source == (rank + ranks - 1) % ranks && destination == next, "the graph is wrong");
    MPI_Comm_free(&graph);
}

/* A request that fails reports through its communicator's handler, which here returns the error. */
static void errors_reach_the_wait(MPI_Comm comm)
{
    int class;
    MPI_Comm_dup(comm, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int round = 0; round < 20; round++) {
        /* In the last round, rank 0 has freed the communicator by the time that rank 1 sees its step. */
        usleep(round == 19 && rank == 0 ? 20000 : 0);
        MPI_Iallreduce(inputs[0], sums[0], rank == 0 ? 2 : 1, MPI_INT, MPI_SUM, comm, requests);
        usleep(round == 19 && rank == 1 ? 100000 : 0);
        MPI_Error_class(MPI_Wait(requests, MPI_STATUS_IGNORE), &class);
        EXPECT(class == MPI_ERR_TRUNCATE, "round %d gave the class %d", round, class);
    }
    MPI_Comm_free(&comm);
}

/* The job ends just after the calls that begin to form a team in the background. */
static void ends_while_forming(MPI_Comm comm)
{
    for (int call = 0; call < 9; call++) {
        int values[2] = {rank ? -1 : call, rank ? -1 : call};
        MPI_Bcast(&values[0], 1, MPI_INT, 0, comm);
        IN_FORM(IMMEDIATE, Bcast, bcast, &values[1], 1, MPI_INT, 0, WORLD);
        EXPECT(values[0] == call && values[1] == call, "broadcast %d is wrong", call);
    }
}

int main(int count, char **arguments)
{
#define PART(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(MPI_Comm);
    } parts[] = {PART(many_at_once),          PART(starts_in_any_order),   PART(senders_never_wait),
                 PART(graph_beside_requests), PART(errors_reach_the_wait), PART(ends_while_forming)};
    start();
    int chosen = 0;
    while (chosen < COUNT(parts) && (count != 2 || strcmp(arguments[1], parts[chosen].name) != 0))
        chosen++;
    CHECK(chosen < COUNT(parts), "name one part");
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    part("%s", parts[chosen].name);
    parts[chosen].run(comm);
    MPI_Comm_free(&comm);
    return finish("collective_requests");
}
