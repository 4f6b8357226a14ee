//! An in-process channel between two peers that can refuse any send, and any direct copy.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use am_rdma_engine::{Direct, Inlet, KernelCopier, Outlet};
use shm::{
    Direction, KernelCopy, Malformed, Message, PeerId, Refusal, Refused, Share, Sink, Source,
};

use crate::bytes::at;

pub const PEER: PeerId = PeerId(1);

/// One direction of the channel, and the direct copies of the side that writes it.
#[derive(Default)]
pub struct State {
    pub messages: RefCell<VecDeque<(u8, Vec<u8>)>>,
    pub sent: Cell<usize>,
    pub refused_percent: Cell<u32>,
    pub random: RefCell<fastrand::Rng>,
    /// How many more direct copies succeed. The one after those fills its destination with junk and fails.
    pub copies_left: Cell<usize>,
    pub has_failed: Cell<bool>,
    pub copies: Cell<usize>,
    pub nudges: Cell<usize>,
    pub rejections: Cell<usize>,
    pub claims: Rc<Cell<u64>>,
}

#[derive(Clone)]
pub struct Wire(pub Rc<State>);

impl std::ops::Deref for Wire {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Wire {
    pub fn pair(seed: u64) -> [Self; 2] {
        let claims = Rc::<Cell<u64>>::default();
        [seed, !seed].map(|seed| {
            let (random, copies_left) = (fastrand::Rng::with_seed(seed).into(), usize::MAX.into());
            Self(Rc::new(State { random, copies_left, claims: claims.clone(), ..State::default() }))
        })
    }

    fn refuses(&self) -> bool {
        self.random.borrow_mut().u32(..100) < self.refused_percent.get()
    }

    fn transfer(&self, mut to: Sink<'_>, from: Source<'_>) -> Result<(), Refused> {
        if self.copies_left.get() == 0 {
            self.has_failed.set(true);
            to.put(vec![0xee; from.len()].as_slice().into());
            return Err(Refused);
        }
        self.copies_left.update(|left| left - 1);
        self.copies.update(|copies| copies + 1);
        to.put(from);
        Ok(())
    }
}

impl Outlet for Wire {
    fn try_send(
        &mut self,
        _: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        if self.refuses() {
            return Err(Refusal::Full);
        }
        let mut bytes = head.to_vec();
        body.append_to(&mut bytes);
        self.messages.borrow_mut().push_back((kind, bytes));
        self.sent.update(|sent| sent + 1);
        Ok(())
    }

    fn has_room(&mut self, _: PeerId, _: usize, _: usize) -> bool {
        !self.refuses()
    }

    fn direct(&mut self, _: PeerId) -> Result<Direct<'_>, Refusal> {
        Ok(Direct::Kernel(self))
    }

    fn nudge(&mut self, _: PeerId) {
        self.nudges.update(|nudges| nudges + 1);
    }
}

impl Inlet for Wire {
    fn poll(&mut self, mut deliver: impl FnMut(Message<'_>) -> Result<(), Malformed>) -> usize {
        let messages = self.messages.take();
        for (tag, bytes) in &messages {
            let outcome =
                deliver(Message { from: PEER, tag: *tag, bytes: bytes.as_slice().into() });
            self.rejections.update(|rejections| rejections + usize::from(outcome.is_err()));
        }
        messages.len()
    }
}

impl KernelCopier for Wire {
    fn can(&self, _: Direction) -> bool {
        !self.has_failed.get()
    }

    fn copy(&self, copy: KernelCopy<'_>) -> Result<(), Refused> {
        match copy {
            KernelCopy::Read(remote, local) => {
                let from = at(remote, local.len());
                self.transfer(local, from.source())
            }
            KernelCopy::Write(local, remote) => {
                self.transfer(at(remote.address(), local.len()).sink(), local)
            }
        }
    }

    fn trade_notice(&self, _: u64) -> Option<u64> {
        None
    }

    fn claim(&self, share: &mut Share, most: usize) -> Option<Range<usize>> {
        share.claim(most, self.claims.get(), |_, new| Ok(self.claims.replace(new)))
    }
}
