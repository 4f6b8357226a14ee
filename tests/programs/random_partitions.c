/* Partitioned transfers between random ranks, with random partitions, types and tags, deliver each partition whole and
 * touch no gap. All ranks draw the same plan from the seed, and each takes its own steps in a random order.
 * usage: random_partitions SEED ROUNDS */
// ranks: 3
// cores: shared
#include "check.h"
#include "random_types.h"

enum { TRANSFERS = 12, EPOCHS = 3, TAGS = 3, MOST_VALUES = 200000, GAP = -1 };

/* One end of a transfer. */
typedef struct {
    int is_sender, number, peer, tag, parts, count, values, epochs;
    MPI_Datatype type;
    int *buffer, *order, *packed;
    size_t bytes;
    /* The current epoch, and how many partitions of `order` have been readied or seen in it. */
    int epoch, done, is_active;
} End;

static MPI_Datatype types[TYPES];
static End ends[2 * TRANSFERS];
static MPI_Request requests[2 * TRANSFERS];
static int end_count, round_number;
static uint64_t plan, own;

static int values_in(MPI_Datatype type)
{
    int size;
    MPI_Type_size(type, &size);
    return size / sizeof(int);
}

static int value(const End *end, int at)
{
    return at * 1024 + (round_number * TRANSFERS + end->number) % 251 * 4 + end->epoch;
}

static char *place_of(const End *end, int part)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(end->type, &lower, &extent);
    return (char *)end->buffer + (size_t)part * end->count * extent;
}

/* Returns a random divisor of `number`, or for 0 any small number. */
static int divisor(int number)
{
    int guess = 1 + below(&plan, below(&plan, 3) ? 12 : 300);
    while (number % guess != 0)
        guess--;
    return guess;
}

static void add_end(End end, MPI_Comm comm)
{
    MPI_Aint lower, extent;
    MPI_Datatype copy;
    MPI_Type_get_extent(end.type, &lower, &extent);
    MPI_Aint true_lower, true_extent;
    MPI_Type_get_true_extent(end.type, &true_lower, &true_extent);
    end.bytes = (size_t)end.parts * end.count * extent + true_lower + true_extent;
    end.buffer = zeroed(end.bytes), end.order = zeroed(end.parts * sizeof(int));
    end.packed = zeroed((end.values + 1) * sizeof(int));
    /* The request must keep its datatype alive. */
    MPI_Type_dup(end.type, &copy);
    if (end.is_sender)
        MPI_Psend_init(end.buffer, end.parts, end.count, copy, end.peer, end.tag, comm, MPI_INFO_NULL, &requests[end_count]);
    else
        MPI_Precv_init(end.buffer, end.parts, end.count, copy, end.peer, end.tag, comm, MPI_INFO_NULL, &requests[end_count]);
    MPI_Type_free(&copy);
    ends[end_count++] = end;
}

/* Makes this rank's requests on a new communicator, which it frees at once. */
static void draw_plan(void)
{
    MPI_Comm comm, half;
    int is_inter = ranks > 1 && below(&plan, 3) == 0, in_comm[ranks];
    if (is_inter) {
        MPI_Comm_split(WORLD, rank % 2, rank, &half);
        MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &comm);
        MPI_Comm_free(&half);
    } else {
        MPI_Comm_split(WORLD, 0, -rank, &comm);
    }
    for (int at = 0; at < ranks; at++)
        in_comm[at] = is_inter ? at / 2 : ranks - 1 - at;
    end_count = 0;
    for (int number = 0; number < TRANSFERS; number++) {
        int pair[2] = {below(&plan, ranks), below(&plan, ranks)}, tag = below(&plan, TAGS), epochs = below(&plan, EPOCHS + 1);
        MPI_Datatype both[2] = {types[below(&plan, 2) * below(&plan, TYPES)], types[below(&plan, 2) * below(&plan, TYPES)]};
        long least = values_in(both[0]);
        while (least % values_in(both[1]) != 0)
            least += values_in(both[0]);
        if (least > MOST_VALUES)
            both[1] = both[0], least = values_in(both[0]);
        int values = least * below(&plan, 1 + (MOST_VALUES >> below(&plan, 12)) / least);
        for (int side = 0; side < 2; side++) {
            int elements = values / values_in(both[side]), parts = divisor(elements);
            End end = {.is_sender = side == 0, .number = number, .peer = in_comm[pair[1 - side]], .tag = tag, .parts = parts,
                       .count = elements / parts, .values = values, .epochs = epochs, .type = both[side]};
            if (pair[side] == rank && !(is_inter && pair[0] % 2 == pair[1] % 2))
                add_end(end, comm);
        }
    }
    MPI_Comm_free(&comm);
}

static void begin_epoch(int at)
{
    End *end = &ends[at];
    int is_shuffled = below(&own, 2);
    memset(end->buffer, GAP, end->bytes);
    for (int part = 0; part < end->parts; part++) {
        int other = is_shuffled ? below(&own, part + 1) : part;
        end->order[part] = end->order[other], end->order[other] = part;
    }
    end->done = 0, end->is_active = 1;
    below(&own, 2) ? MPI_Start(&requests[at]) : MPI_Startall(1, &requests[at]);
}

static void fill_part(End *end, int part)
{
    int each = end->values / end->parts;
    for (int at = 0; at < each; at++)
        end->packed[at] = value(end, part * each + at);
    MPI_Unpack(end->packed, each * sizeof(int), &(int){0}, place_of(end, part), end->count, end->type, WORLD);
}

static void check_part(End *end, int part)
{
    int each = end->values / end->parts;
    MPI_Pack(place_of(end, part), end->count, end->type, end->packed, each * sizeof(int), &(int){0}, WORLD);
    for (int at = 0; at < each; at++)
        CHECK(end->packed[at] == value(end, part * each + at), "round %d, transfer %d, epoch %d: value %d of partition %d is %d",
              round_number, end->number, end->epoch, at, part, end->packed[at]);
}

/* Fills some more partitions and marks them ready, in one of MPI's three ways. */
static void ready_some(int at)
{
    End *end = &ends[at];
    int *next = end->order + end->done, way = below(&own, 3), most = 1 + below(&own, end->parts - end->done), count = 1;
    while (way > 0 && count < most && (way == 1 || next[count] == next[0] + count))
        count++;
    for (int part = 0; part < count; part++)
        fill_part(end, next[part]);
    if (way == 0)
        MPI_Pready(*next, requests[at]);
    else if (way == 1)
        MPI_Pready_list(count, next, requests[at]);
    else
        MPI_Pready_range(*next, *next + count - 1, requests[at]);
    end->done += count;
}

static void try_to_end_epoch(int at)
{
    End *end = &ends[at];
    MPI_Status status;
    int is_over, index, count;
    switch (below(&own, 5)) {
    case 0: MPI_Test(&requests[at], &is_over, &status); break;
    case 1: MPI_Testall(1, &requests[at], &is_over, &status); break;
    case 2: MPI_Testany(1, &requests[at], &index, &is_over, &status); break;
    case 3: MPI_Testsome(1, &requests[at], &is_over, &index, &status); break;
    default:
        MPI_Request_get_status(requests[at], &is_over, &status);
        if (is_over)
            MPI_Wait(&requests[at], MPI_STATUS_IGNORE);
    }
    if (!is_over)
        return;
    CHECK(!end->is_sender || end->done == end->parts, "a send has ended before all of it was ready");
    if (!end->is_sender) {
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK(status.MPI_SOURCE == end->peer && status.MPI_TAG == end->tag && count == end->values, "the status is wrong");
        for (int part = 0; part < end->parts; part++)
            check_part(end, part);
        for (size_t word = 0; word < end->bytes / sizeof(int); word++)
            count -= end->buffer[word] != GAP;
        CHECK(count == 0, "round %d, transfer %d: a gap was written to", round_number, end->number);
    }
    end->is_active = 0, end->epoch++;
}

/* Takes one step with the end `at`, none of which waits. */
static void step(int at)
{
    End *end = &ends[at];
    int has_arrived;
    if (!end->is_active) {
        begin_epoch(at);
    } else if (end->done == end->parts || below(&own, 8) == 0) {
        try_to_end_epoch(at);
    } else if (end->is_sender) {
        ready_some(at);
    } else {
        MPI_Parrived(requests[at], end->order[end->done], &has_arrived);
        if (has_arrived)
            check_part(end, end->order[end->done++]);
    }
}

int main(int count, char **arguments)
{
    MPI_Datatype pair;
    start();
    CHECK(count == 3, "usage: random_partitions SEED ROUNDS");
    plan = atoi(arguments[1]), own = plan * 1000 + rank + 1;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    make_types(plan, pair, types);
    for (round_number = 0; round_number < atoi(arguments[2]); round_number++) {
        draw_plan();
        for (int is_over = 0; !is_over;) {
            is_over = 1;
            for (int at = 0; at < end_count; at++) {
                for (int steps = below(&own, 4); steps > 0 && ends[at].epoch < ends[at].epochs; steps--)
                    step(at);
                is_over &= ends[at].epoch == ends[at].epochs;
            }
        }
        for (int at = 0; at < end_count; at++) {
            MPI_Request_free(&requests[at]);
            free(ends[at].buffer), free(ends[at].order), free(ends[at].packed);
        }
    }
    return finish("random_partitions");
}
