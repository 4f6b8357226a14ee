//! Collectives on a communicator that spans hosts: ours within each team, and Open MPI's among their first ranks.

use std::ffi::c_int;

use config::Counter;
use opal::call_collective;
use opal::collectives::Collectives;
use opal::datatype::Unpacker;
use opal_sys::OPAL_SUCCESS;
use runtime::COUNTS;
use shm::Source;

use super::reductions::Arguments;
use super::state::{Formed, IN_PLACE};
use super::transfers::{Buffer, broadcast};
use crate::forming::Hosts;
use crate::reduce::Reduction;
use crate::team::{Readers, Result};

const LEADER: usize = 0;

/// From this length on, a call with a root gains by two levels even in teams of two.
const LONG_ROOTED: usize = 64 << 10;

/// Where a call has been measured to gain by two levels.
#[derive(Clone, Copy)]
pub enum AcrossHosts {
    Never,
    /// Only where the hosts have more than two ranks each, on average.
    InLargeTeams,
    Always,
}

impl AcrossHosts {
    #[inline(always)]
    pub fn with_root(len: usize) -> Self {
        if len < LONG_ROOTED { Self::InLargeTeams } else { Self::Always }
    }

    #[inline(always)]
    pub fn is_taken(self, hosts: &Hosts) -> bool {
        match self {
            Self::Never => false,
            Self::InLargeTeams => hosts.places.len() > 2 * hosts.count,
            Self::Always => true,
        }
    }
}

fn count(hosts: &Option<Hosts>) -> &Hosts {
    COUNTS.add(Counter::TwoLevelCollectives, 1);
    hosts.as_ref().expect("it spans hosts")
}

/// Runs `call` on a leader.
fn among_leaders(hosts: &Hosts, call: impl FnOnce(Collectives) -> c_int) -> Result {
    match hosts.leaders.as_ref().map(|leaders| call(leaders.collectives())) {
        None | Some(OPAL_SUCCESS) => Ok(()),
        Some(error) => Err(error),
    }
}

#[inline(never)]
pub fn barrier(Formed { team, hosts, scratch, .. }: &mut Formed) -> Result {
    team.reduce(Reduction::barrier(Some(LEADER)), scratch)?;
    // SAFETY: it has no arguments.
    let outcome = among_leaders(count(hosts), |leaders| unsafe {
        call_collective!(leaders, coll_barrier, coll_barrier_module())
    });
    outcome.and(if team.rank == LEADER {
        team.broadcast(Source::EMPTY.into())
    } else {
        team.receive_broadcast(LEADER, Unpacker::NONE)
    })
}

#[inline(never)]
pub fn bcast(Formed { team, hosts, .. }: &mut Formed, buffer: Buffer, root: usize) -> Result {
    let (hosts, Buffer { address, count: elements, datatype }) = (count(hosts), buffer);
    let (host, root) = hosts.places[root];
    let across = || {
        // SAFETY: the buffer's maker has vouched for it.
        among_leaders(hosts, |leaders| unsafe {
            call_collective!(
                leaders,
                coll_bcast,
                coll_bcast_module(address, elements, datatype, host as c_int)
            )
        })
    };
    match (host == hosts.host, root) {
        (true, 1..) => broadcast(team, buffer, root).and(across()),
        _ => across().and(broadcast(team, buffer, LEADER)),
    }
}

/// # Safety
/// `root` must be that of the call.
#[inline(never)]
pub unsafe fn reduce(
    Formed { team, hosts, transfer, scratch }: &mut Formed,
    mut arguments: Arguments,
    root: Option<usize>,
) -> Result {
    let (hosts, mut own_room) = (count(hosts), Vec::<u128>::new());
    let place = root.map(|root| hosts.places[root]);
    if team.rank == LEADER && place.is_some_and(|place| place != (hosts.host, LEADER)) {
        own_room.resize(arguments.len().div_ceil(size_of::<u128>()), 0);
        arguments.result = own_room.as_mut_ptr().cast();
    }
    let Arguments { result, count, datatype, op, .. } = arguments;
    // SAFETY: each leader, and each rank that gets the result, has room for it.
    unsafe {
        team.reduce(arguments.reduction(team.rank, Some(LEADER)), scratch)?;
        let buffer = Buffer::new(result, count, datatype);
        let Some((host, root)) = place else {
            let across = |leaders| {
                call_collective!(
                    leaders,
                    coll_allreduce,
                    coll_allreduce_module(IN_PLACE, result, count, datatype, op)
                )
            };
            return among_leaders(hosts, across).and(broadcast(team, buffer, LEADER));
        };
        let (input, room) = if host == hosts.host {
            (IN_PLACE, result)
        } else {
            (result.cast_const(), std::ptr::null_mut())
        };
        let outcome = among_leaders(hosts, |leaders| {
            call_collective!(
                leaders,
                coll_reduce,
                coll_reduce_module(input, room, count, datatype, op, host as c_int)
            )
        });
        if host != hosts.host || root == LEADER {
            return outcome;
        }
        transfer.parts.extend((team.rank == LEADER).then(|| buffer.packer()));
        transfer.rooms.extend((team.rank == root).then(|| (LEADER, buffer.unpacker())));
        outcome.and(team.transfer(transfer, Readers::One(root), false))
    }
}
