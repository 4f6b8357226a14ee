/* Counts above 2^32 reach the calls of the kind that the argument names: messages, collectives or windows. */
// ranks: 2
#include "tiles.h"

static uint8_t *data;
static int seed;

/* Fills rank 0's buffer with a new pattern, which the next call must bring to rank 1. */
static void renew(void)
{
    seed += 10;
    if (rank == 0)
        each_real_tile(data, seed, NULL);
    MPI_Barrier(WORLD);
}

/* Like renew, but also clears rank 1's buffer, so that a sum of both buffers is rank 0's pattern. */
static void renew_and_clear(void)
{
    for (int at = 0; rank == 1 && at < COUNT(real); at++)
        memset(data + (size_t)real[at] * TILE, 0, TILE);
    renew();
}

static void arrived(const char *call)
{
    if (rank == 1)
        each_real_tile(data, seed, call);
}

static void messages(void)
{
    MPI_Status status;
    MPI_Count count;
    renew();
    if (rank == 0) {
        MPI_Send_c(data, SPAN, MPI_UINT8_T, 1, 0, WORLD);
        return;
    }
    MPI_Recv_c(data, SPAN, MPI_UINT8_T, 0, 0, WORLD, &status);
    MPI_Get_count_c(&status, MPI_UINT8_T, &count);
    CHECK(count == (MPI_Count)SPAN, "%lld bytes arrived", (long long)count);
    arrived("send");
}

/* Runs collectives on short blocks, one of which is `far` bytes, over 4 GiB, above or below the base address. */
static void far_displacements(MPI_Aint far)
{
    uint8_t *base = far > 0 ? data : data - far, given[2][100], got[100];
    const MPI_Count counts[] = {100, 100};
    const MPI_Aint near[] = {0, 100}, places[] = {far, 0};
    fill(got, 100, ++seed + rank);
    MPI_Allgatherv_c(got, 100, MPI_BYTE, base, counts, places, MPI_BYTE, WORLD);
    for (int from = 0; from < 2; from++)
        verify(base + places[from], 100, seed + from, "allgatherv");
    MPI_Alltoallv_c(base, counts, places, MPI_BYTE, given, counts, near, MPI_BYTE, WORLD);
    for (int from = 0; from < 2; from++)
        verify(given[from], 100, seed + rank, "alltoallv");
    const MPI_Datatype types[] = {MPI_BYTE, MPI_BYTE};
    MPI_Request request;
    memset(given, 0, sizeof given);
    MPI_Ialltoallw_c(base, counts, places, types, given, counts, near, types, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int from = 0; from < 2; from++)
        verify(given[from], 100, seed + rank, "ialltoallw");
    memset(got, 0, 100);
    MPI_Scatterv_c(base, counts, places, MPI_BYTE, got, 100, MPI_BYTE, 1, WORLD);
    verify(got, 100, seed + rank, "scatterv");
    fill(got, 100, (seed += 2) + rank);
    MPI_Gatherv_c(got, 100, MPI_BYTE, base, counts, places, MPI_BYTE, 1, WORLD);
    for (int from = 0; rank == 1 && from < 2; from++)
        verify(base + places[from], 100, seed + from, "gatherv");
}

static void collectives(void)
{
    far_displacements(SPAN - TILE);
    far_displacements(-(MPI_Aint)(SPAN - TILE));
    renew();
    MPI_Bcast_c(data, SPAN, MPI_UINT8_T, 0, WORLD);
    arrived("bcast");
    renew();
    MPI_Gatherv_c(rank == 1 ? MPI_IN_PLACE : data, SPAN, MPI_UINT8_T, data, (MPI_Count[]){SPAN, 0}, (MPI_Aint[]){0, 0},
                  MPI_UINT8_T, 1, WORLD);
    arrived("gatherv");
    renew_and_clear();
    MPI_Allreduce_c(MPI_IN_PLACE, data, SPAN, MPI_UINT8_T, MPI_SUM, WORLD);
    arrived("allreduce");

    MPI_Request request;
    renew();
    MPI_Ibcast_c(data, SPAN, MPI_UINT8_T, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    arrived("ibcast");
    MPI_Scan_init_c(MPI_IN_PLACE, data, SPAN, MPI_UINT8_T, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    renew_and_clear();
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    arrived("persistent scan");
    renew_and_clear();
    MPI_Ireduce_scatter_c(MPI_IN_PLACE, data, (MPI_Count[]){0, SPAN}, MPI_UINT8_T, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    arrived("ireduce_scatter");
}

static void windows(void)
{
    const MPI_Aint unit = (MPI_Aint)real[4] * TILE;
    MPI_Aint size, found;
    MPI_Win window;
    void *base;
    MPI_Win_create_c(data, SPAN, unit, MPI_INFO_NULL, WORLD, &window);
    renew();
    MPI_Win_fence(0, window);
    if (rank == 0)
        MPI_Put_c(data, SPAN, MPI_UINT8_T, 1, 0, SPAN, MPI_UINT8_T, window);
    MPI_Win_fence(0, window);
    arrived("put");
    renew();
    MPI_Win_fence(0, window);
    if (rank == 1)
        MPI_Get_c(data, SPAN, MPI_UINT8_T, 0, 0, SPAN, MPI_UINT8_T, window);
    MPI_Win_fence(0, window);
    arrived("get");
    renew_and_clear();
    MPI_Win_fence(0, window);
    if (rank == 0)
        MPI_Accumulate_c(data, SPAN, MPI_UINT8_T, 1, 0, SPAN, MPI_UINT8_T, MPI_SUM, window);
    MPI_Win_fence(0, window);
    arrived("accumulate");

    uint8_t got[100];
    MPI_Get(got, 100, MPI_BYTE, 1 - rank, 1, 100, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    verify(got, 100, seed + 4, "a get at one unit");
    MPI_Win_free(&window);
    MPI_Win_allocate_shared_c(8, unit, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_shared_query_c(window, 1 - rank, &size, &found, &base);
    CHECK(size == 8 && found == unit, "the window has %td bytes and a unit of %td", size, found);
    MPI_Win_free(&window);
}

int main(int count, char **arguments)
{
    start();
    CHECK(count == 2, "name a kind of call");
    data = sparse_buffer();
    if (strcmp(arguments[1], "messages") == 0)
        messages();
    else if (strcmp(arguments[1], "collectives") == 0)
        collectives();
    else
        windows();
    return finish("big_counts");
}
