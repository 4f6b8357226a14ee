"""Short and long messages, a put, a get and an atomic through mpi4py, each checked."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, other = world.rank, 1 - world.rank


def pattern(owner, count):
    return array("q", range(owner, owner + count))


assert world.sendrecv({"from": rank}, other) == {"from": other}
for count in (1, 1000, 1_000_000):
    received = array("q", bytes(8 * count))
    world.Sendrecv(pattern(rank, count), other, recvbuf=received, source=other)
    assert received == pattern(other, count)

cells, seen, old = array("q", bytes(8000)), array("q", bytes(8000)), array("q", [0])
sent, ten = pattern(rank, 1000), array("q", [10])
window = MPI.Win.Create(cells, 8, comm=world)
window.Fence()
window.Put(sent, other)
window.Fence()
window.Fetch_and_op(ten, old, other)
window.Fence()
window.Get(seen, other)
window.Fence()
window.Free()
assert (old[0], seen[0], seen[1:]) == (rank, rank + 10, sent[1:])
assert cells[1:] == pattern(other, 1000)[1:]

world.Barrier()
if rank == 0:
    print("ok app")
