/* One end starts a partitioned transfer, readies it if it is the sender, and stays outside MPI until the other end has
 * finished. With an argument, the program asks for MPI_THREAD_MULTIPLE. */
// ranks: 2
#include "check.h"
#include "events.h"
#include "forms.h"

enum { VALUES = 1 << 19, MOST_PARTS = 65536 };

static int data[2 * VALUES];

static void try(int away, int parts, int step)
{
    static int round;
    char finished[32];
    MPI_Datatype type;
    MPI_Request request;
    snprintf(finished, sizeof finished, "finished-%d", ++round);
    MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &type);
    MPI_Type_commit(&type);
    for (int at = 0; at < VALUES; at++)
        data[at * step] = rank ? -1 : at + round;
    if (rank == 0)
        MPI_Psend_init(data, parts, VALUES / parts, type, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, 2, VALUES / 2, type, 0, 0, WORLD, MPI_INFO_NULL, &request);
    /* The waiting end starts only once the other has left, so that it can get no help from that one's calls. */
    char left[32];
    snprintf(left, sizeof left, "left-%d", round);
    if (rank != away)
        await(left);
    MPI_Start(&request);
    for (long at = 0; rank == 0 && at < parts; at++)
        MPI_Pready(at * 7 % parts, request);
    if (rank == away)
        announce(left), await(finished);
    for (int flag = rank == 0 || round % 2; !flag;)
        MPI_Parrived(request, 1, &flag);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank != away)
        announce(finished);
    for (int at = 0; at < VALUES; at++)
        EXPECT(data[at * step] == at + round, "value %d is wrong", at);
    MPI_Request_free(&request);
    MPI_Type_free(&type);
}

int main(int count, char **arguments)
{
    (void)arguments;
    MPI_Init_thread(NULL, NULL, count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    for (int away = 0; away < 2; away++)
        for (int step = 1; step <= 2; step++)
            for (int parts = MOST_PARTS; parts > 0; parts /= 16)
                if (part("rank %d is away, with %d partitions and a step of %d", away, parts, step))
                    try(away, parts, step);
    return finish("partition_away");
}
