//! Collectives on a communicator that spans hosts: one within each team, and one among the teams' first ranks.

use config::Counter;
use opal::communicator::Communicator;
use opal::datatype::{Packer, Unpacker};
use runtime::COUNTS;
use shm::{Sink, Source};

use super::buffer::Buffer;
use super::state::Formed;
use crate::forming::Hosts;
use crate::leaders::Leaders;
use crate::reduce::Reduction;
use crate::team::{Readers, Result};

const LEADER: usize = 0;

/// Counts the call. Only the first rank of a team gets the leaders.
fn begin(
    Formed { team, hosts, .. }: &Formed,
    communicator: Communicator,
) -> (&Hosts, Option<Leaders<'_>>) {
    COUNTS.add(Counter::TwoLevelCollectives, 1);
    let hosts = hosts.as_ref().expect("the communicator spans hosts");
    (
        hosts,
        (team.rank == LEADER).then_some(Leaders {
            communicator,
            ranks: &hosts.leaders,
            host: hosts.host,
        }),
    )
}

#[inline(never)]
pub fn bcast(formed: &Formed, communicator: Communicator, buffer: Buffer, root: usize) -> Result {
    let (hosts, leaders) = begin(formed, communicator);
    let (host, root) = hosts.places[root];
    let across = || {
        let Some(leaders) = &leaders else { return Ok(()) };
        let mut room = buffer.unpacker();
        if let Some(bytes) = room.take_in_place(room.remaining()) {
            return leaders.broadcast(host, bytes);
        }
        let mut packed = vec![0; room.remaining()];
        if host == hosts.host {
            buffer.packer().pack(packed.as_mut_slice().into());
            return leaders.broadcast(host, packed.as_mut_slice().into());
        }
        leaders
            .broadcast(host, packed.as_mut_slice().into())
            .map(|()| room.unpack(packed.as_slice().into()))
    };
    match (host == hosts.host, root) {
        (true, 1..) => buffer.broadcast(&formed.team, root).and(across()),
        _ => across().and(buffer.broadcast(&formed.team, LEADER)),
    }
}

/// The root of `reduction` is a rank of the communicator.
#[inline(never)]
pub fn reduce(formed: &mut Formed, communicator: Communicator, reduction: Reduction<'_>) -> Result {
    let Reduction { action, input, mut result, root } = reduction;
    let ((hosts, leaders), team) = (begin(formed, communicator), &formed.team);
    let (place, len, mut own_room) = (root.map(|root| hosts.places[root]), input.len(), Vec::new());
    if leaders.is_some() && result.len() < len {
        own_room.resize(len, 0);
        result = Sink::from(own_room.as_mut_slice());
    }
    let room = result.slice(0..if leaders.is_some() { len } else { 0 });
    team.reduce(Reduction { action, input, result: room, root: Some(LEADER) })?;
    let outcome = match (leaders, place) {
        (None, _) => Ok(()),
        (Some(leaders), None) => leaders.allreduce(action, result.slice(0..len)),
        (Some(leaders), Some((host, _))) => leaders.reduce(action, host, result.slice(0..len)),
    };
    // SAFETY: the result is borrowed until this function returns, by when the team has finished with both.
    let (data, room) = unsafe {
        let (start, len) = (result.as_ptr(), result.len());
        (Packer::from(Source::from_raw(start, len)), Unpacker::from(Sink::from_raw(start, len)))
    };
    outcome.and(match place {
        None if team.rank == LEADER => team.broadcast(data),
        None => team.receive_broadcast(LEADER, room),
        Some((host, root)) if host == hosts.host && root != LEADER => {
            let Formed { team, transfer, .. } = formed;
            transfer.parts.extend((team.rank == LEADER).then_some(data));
            transfer.rooms.extend((team.rank == root).then_some((LEADER, room)));
            team.transfer(transfer, Readers::One(root), false)
        }
        Some(_) => Ok(()),
    })
}
