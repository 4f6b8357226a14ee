//! Broadcasts and reductions on a communicator that spans hosts. Each is one collective within every host's team, and
//! one among the leaders, which are the first ranks of the teams.

#![allow(unsafe_code)]

use config::Counter;
use opal::communicator::Communicator;
use opal::datatype::{Packer, Unpacker};
use runtime::COUNTS;
use shm::{Sink, Source};

use crate::buffer::Buffer;
use crate::error::Result;
use crate::forming::{Formed, Hosts, Seat};
use crate::leaders::Leaders;
use crate::reduce::Reduction;
use crate::team::{Readers, Split};

/// The leader's index in its team.
const LEADER: usize = 0;

/// Counts a two-level call, and returns the communicator's hosts. Only a team's leader also gets the [`Leaders`], since
/// no other rank talks to other hosts.
fn begin(
    Formed { team, hosts, .. }: &Formed,
    communicator: Communicator,
) -> (&Hosts, Option<Leaders<'_>>) {
    COUNTS.add(Counter::TwoLevelCollectives, 1);
    let hosts = hosts.as_ref().expect("a two-level collective was started on a single host");
    (
        hosts,
        (team.rank == LEADER).then_some(Leaders {
            communicator,
            ranks: &hosts.leaders,
            host: hosts.host,
        }),
    )
}

/// Broadcasts `buffer` from the communicator's rank `root`. If the root is not a leader, its team gets the data first,
/// so that its leader can pass it on. On every other host the leader receives first, and then tells its team.
#[inline(never)]
pub fn bcast(formed: &Formed, communicator: Communicator, buffer: Buffer, root: usize) -> Result {
    let (hosts, leaders) = begin(formed, communicator);
    let Seat { host, member: root } = hosts.seats[root];
    let across = || {
        let Some(leaders) = &leaders else { return Ok(()) };
        let mut destination = buffer.unpacker();
        if let Some(bytes) = destination.take_in_place(destination.remaining()) {
            return leaders.broadcast(host, bytes);
        }
        let mut packed = vec![0; destination.remaining()];
        if host == hosts.host {
            buffer.packer().pack(packed.as_mut_slice().into());
            return leaders.broadcast(host, packed.as_mut_slice().into());
        }
        leaders
            .broadcast(host, packed.as_mut_slice().into())
            .map(|()| destination.unpack(packed.as_slice().into()))
    };
    match (host == hosts.host, root) {
        (true, 1..) => buffer.broadcast(&formed.team, root).and(across()),
        _ => across().and(buffer.broadcast(&formed.team, LEADER)),
    }
}

/// Reduces within each team to its leader, then among the leaders, and hands the result to the ranks that want it.
/// `reduction.root` is a rank of the communicator, not an index in the team.
#[inline(never)]
pub fn reduce(formed: &mut Formed, communicator: Communicator, reduction: Reduction<'_>) -> Result {
    let Reduction { action, input, mut result, root } = reduction;
    let ((hosts, leaders), team) = (begin(formed, communicator), &formed.team);
    let (root_seat, len, mut leader_buffer) =
        (root.map(|root| hosts.seats[root]), input.len(), Vec::new());
    if leaders.is_some() && result.len() < len {
        leader_buffer.resize(len, 0);
        result = Sink::from(leader_buffer.as_mut_slice());
    }
    let destination = result.slice(0..if leaders.is_some() { len } else { 0 });
    team.reduce(Reduction { action, input, result: destination, root: Some(LEADER) })?;
    let outcome = match (leaders, root_seat) {
        (None, _) => Ok(()),
        (Some(leaders), None) => leaders.allreduce(action, result.slice(0..len)),
        (Some(leaders), Some(Seat { host, .. })) => {
            leaders.reduce(action, host, result.slice(0..len))
        }
    };
    // SAFETY: `result` stays valid until this function returns, and the team has finished with both views by then. Each
    // rank uses at most one of the two.
    let (data, destination) = unsafe {
        let (start, len) = (result.as_ptr(), result.len());
        (Packer::from(Source::from_raw(start, len)), Unpacker::from(Sink::from_raw(start, len)))
    };
    outcome.and(match root_seat {
        None if team.rank == LEADER => team.broadcast(data),
        None => team.receive_broadcast(LEADER, destination),
        Some(Seat { host, member: root }) if host == hosts.host && root != LEADER => {
            let Formed { team, plan, .. } = formed;
            plan.outgoing.extend((team.rank == LEADER).then_some(data));
            plan.incoming.extend((team.rank == root).then_some((LEADER, destination)));
            team.move_blocks(plan, Readers::One(root), Split::OneForAll)
        }
        Some(_) => Ok(()),
    })
}
