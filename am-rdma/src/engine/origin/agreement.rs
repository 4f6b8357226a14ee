//! Making a pair move like transfers the same way. When two ranks exchange data, a way can be slower for
//! either alone and faster for both, so one side posts notices of its choices and the other follows them.

use shm::Direction;

use super::race::Way;

/// For how many of our transfers a notice from the peer holds.
pub const NOTICE_LIFE: u64 = 16;

#[derive(Default)]
pub struct Agreement {
    transfers: u64,
    /// The last notice from the peer, and the value of `transfers` when it was new.
    notice: (u64, u64),
}

impl Agreement {
    /// The way that the peer has lately taken with transfers of this direction and power of two, if this
    /// is the side that follows.
    pub fn peers_way(
        &mut self,
        (direction, power): (Direction, u32),
        own: Way,
        trade: impl FnOnce(u64) -> Option<u64>,
    ) -> Option<Way> {
        self.transfers += 1;
        let subject = u64::from(power) << 1 | direction as u64;
        let notice = trade(self.transfers << 8 | subject << 1 | own as u64)?;
        if notice != self.notice.0 {
            self.notice = (notice, self.transfers);
        }
        let holds = (notice & 0xff) >> 1 == subject && self.transfers - self.notice.1 < NOTICE_LIFE;
        holds.then_some(if notice & 1 == Way::Direct as u64 {
            Way::Direct
        } else {
            Way::Overlapped
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_junior_follows_its_senior_only_while_that_moves_like_transfers() {
        let (mut senior, mut junior, mut notice) = (Agreement::default(), Agreement::default(), 0);
        let post = |own| {
            notice = own;
            None
        };
        assert_eq!(senior.peers_way((Direction::Read, 21), Way::Direct, post), None);
        let mut way =
            |direction| junior.peers_way((direction, 21), Way::Overlapped, |_| Some(notice));
        assert_eq!([way(Direction::Read), way(Direction::Write)], [Some(Way::Direct), None]);
        assert_eq!((0..NOTICE_LIFE).map(|_| way(Direction::Read)).last(), Some(None));
    }
}
