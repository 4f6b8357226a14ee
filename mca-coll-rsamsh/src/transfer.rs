//! The collectives that only move bytes. A writer says how many it has, so the ranks may describe them differently.

use opal::datatype::{Packer, Unpacker};
use policy::{Chunks, Flow};

use crate::board;
use crate::parts::Piece;
use crate::team::{Readers, Result, Team};

/// What one rank sends and receives in a gather, a scatter or an all-to-all. It is kept, to spare allocations.
#[derive(Default)]
pub struct Transfer {
    /// One for all readers, or else one for each other rank, in order.
    pub parts: Vec<Packer>,
    pub rooms: Vec<(usize, Unpacker)>,
    /// Its block for itself.
    pub own: Option<(Packer, Unpacker)>,
    /// Each part is replaced by what its reader sends. Both cut them alike, so a piece has gone before it is replaced.
    pub is_in_place: bool,
}

impl Team {
    /// Each byte goes straight to its reader, as it has to cross only once anyway. Step by step, a rank publishes the
    /// next piece of every part, and reads the next for every room.
    #[inline(always)]
    pub fn transfer(&self, transfer: &mut Transfer, readers: Readers, is_personal: bool) -> Result {
        let Transfer { parts, rooms, own, is_in_place } = transfer;
        let longest = |parts: &[Packer]| parts.iter().map(Packer::len).max().unwrap_or(0);
        let share = if is_personal { board::longest_share(self.members.len()) } else { usize::MAX };
        rooms.retain(|(_, room)| room.remaining() > 0);
        let most = Chunks::common_size(longest(parts), Flow::new(!rooms.is_empty())).min(share);
        let (is_lent, mut outcome) =
            (!std::mem::take(is_in_place) && self.would_lend(parts.as_slice()), Ok(()));
        loop {
            if longest(parts) > 0 {
                self.publish(readers, parts.as_mut_slice(), most, is_lent);
            }
            if let Some((mut data, mut room)) = own.take() {
                outcome = self.check_length(self.rank, data.len(), room.remaining());
                room.unpack_from(&mut data);
            }
            self.prefetch(rooms.iter().map(|(from, _)| *from));
            rooms.retain_mut(|(from, room)| {
                let more = self.read(*from, is_personal, |piece, more| {
                    outcome =
                        outcome.and(self.check_length(*from, piece.len() + more, room.remaining()));
                    room.unpack(piece);
                    more
                });
                more.inspect_err(|error| outcome = Err(*error)).is_ok_and(|more| more > 0)
            });
            if rooms.is_empty() && longest(parts) == 0 {
                parts.clear();
                return self.end(outcome);
            }
            self.next_step();
        }
    }

    /// The root's part in a broadcast.
    #[inline(always)]
    pub fn broadcast(&self, data: Packer) -> Result {
        let (most, data) = (Chunks::common_size(data.len(), Flow::OneWay), &mut [data][..]);
        let is_lent = self.would_lend(data);
        loop {
            self.publish(Readers::Neighbours, data, most, is_lent);
            if data[0].len() == 0 {
                return self.end(Ok(()));
            }
            self.next_step();
        }
    }

    /// That of the others, which pass each piece on along the tree before they store it.
    #[inline(always)]
    pub fn receive_broadcast(&self, root: usize, mut room: Unpacker) -> Result {
        let (upstream, mut outcome) = (self.tree.upstream(self.rank, root), Ok(()));
        let forwards = self.tree.forwards(self.rank, upstream);
        loop {
            let more = self.read(upstream, false, |piece, more| {
                if forwards {
                    self.publish(Readers::Neighbours, &mut Piece(piece, more), piece.len(), false);
                }
                outcome =
                    outcome.and(self.check_length(upstream, piece.len() + more, room.remaining()));
                room.unpack(piece);
                more
            });
            match more {
                Ok(1..) => self.next_step(),
                _ => return self.end(more.and(outcome)),
            }
        }
    }
}
