/* MIN and MAX give the right values, and cost no memory, with every wide integer type and in every call that
 * accumulates. */
// ranks: 2
#include "check.h"

#include <malloc.h>

enum { ACCUMULATE, RACCUMULATE, GET_ACCUMULATE, RGET_ACCUMULATE, FETCH_AND_OP, DERIVED, CALLS };
enum { ROUNDS = 200, MOST_GROWTH = 256 << 10 };

static MPI_Win win;

static void apply(int call, const void *operand, MPI_Datatype type, MPI_Op op)
{
    uint64_t old;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype derived;
    switch (call) {
    case ACCUMULATE: MPI_Accumulate(operand, 1, type, 1, 0, 1, type, op, win); break;
    case RACCUMULATE: MPI_Raccumulate(operand, 1, type, 1, 0, 1, type, op, win, &request); break;
    case GET_ACCUMULATE: MPI_Get_accumulate(operand, 1, type, &old, 1, type, 1, 0, 1, type, op, win); break;
    case RGET_ACCUMULATE:
        MPI_Rget_accumulate(operand, 1, type, &old, 1, type, 1, 0, 1, type, op, win, &request);
        break;
    case FETCH_AND_OP: MPI_Fetch_and_op(operand, &old, type, 1, 0, op, win); break;
    case DERIVED:
        MPI_Type_contiguous(1, type, &derived);
        MPI_Type_commit(&derived);
        MPI_Accumulate(operand, 1, derived, 1, 0, 1, derived, op, win);
        MPI_Type_free(&derived);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(1, win);
}

/* Uses an operand with all bits set, which is above 9 as an unsigned value and below 9 as a signed one, so that the
 * wrong signedness shows. */
static void check(MPI_Datatype type, int is_signed, int call, MPI_Op op)
{
    uint64_t nine = 9, ones = UINT64_MAX, left = 0;
    int width;
    MPI_Type_size(type, &width);
    apply(ACCUMULATE, &nine, type, MPI_REPLACE);
    apply(call, &ones, type, op);
    MPI_Get(&left, 1, type, 1, 0, 1, type, win);
    MPI_Win_flush(1, win);
    CHECK(!memcmp(&left, is_signed == (op == MPI_MAX) ? &nine : &ones, width),
          "call %d on %d bytes, signed %d, left %#lx", call, width, is_signed, left);
}

int main(void)
{
    start();
    const MPI_Datatype types[][2] = {
        {MPI_UNSIGNED, MPI_INT},     {MPI_UNSIGNED_LONG, MPI_LONG}, {MPI_UNSIGNED_LONG_LONG, MPI_LONG_LONG},
        {MPI_UINT32_T, MPI_INT32_T}, {MPI_UINT64_T, MPI_INT64_T},   {MPI_UINT64_T, MPI_AINT},
    };
    MPI_Win_create(zeroed(sizeof(uint64_t)), sizeof(uint64_t), 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    size_t before = 0;
    for (int round = 0; rank == 0 && round < ROUNDS; round++) {
        for (int pair = 0; pair < COUNT(types); pair++)
            for (int choice = 0; choice < 4 * CALLS; choice++)
                check(types[pair][choice & 1], choice & 1, choice / 4, choice & 2 ? MPI_MAX : MPI_MIN);
        if (round == 0)
            before = mallinfo2().uordblks;
        CHECK(mallinfo2().uordblks < before + MOST_GROWTH, "memory grew by %zu bytes in %d rounds",
              mallinfo2().uordblks - before, round);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish("extremes");
}
