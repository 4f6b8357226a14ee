//! A stand-in for the PML. It buffers a send or holds it until its receive comes, as the seed says.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::rc::Rc;
use std::task::{Poll, ready};

use super::data::Strided;
use super::scheduler::World;
use crate::{Block, Entry, Network, Result, Tag, Unpack};

/// The length of a message, once it is complete.
type Request = Rc<Cell<Option<usize>>>;

pub enum Posted {
    Buffered(Vec<u8>),
    Send(Strided, Request),
    Receive(Strided, Request),
}

/// The sends or the receives that are not matched yet, for each sender, receiver and tag.
#[derive(Default)]
pub struct Unmatched(HashMap<(usize, usize, Tag), VecDeque<Posted>>);

impl Unmatched {
    pub fn is_empty(&self) -> bool {
        self.0.values().all(VecDeque::is_empty)
    }

    pub fn post(&mut self, key: (usize, usize, Tag), new: Posted) {
        let (queue, is_receive) =
            (self.0.entry(key).or_default(), |posted: &_| matches!(posted, Posted::Receive(..)));
        if queue.front().is_none_or(|old| is_receive(old) == is_receive(&new)) {
            return queue.push_back(new);
        }
        let ((Posted::Receive(mut buffer, receive), send)
        | (send, Posted::Receive(mut buffer, receive))) = (queue.pop_front().unwrap(), new)
        else {
            unreachable!()
        };
        let bytes = match send {
            Posted::Buffered(bytes) => bytes,
            Posted::Send(data, request) => {
                request.set(Some(0));
                data.to_vec()
            }
            Posted::Receive(..) => unreachable!(),
        };
        assert!(bytes.len() <= buffer.packed_len(), "a message does not fit its receive");
        buffer.unpack(bytes.as_slice().into());
        receive.set(Some(bytes.len()));
    }
}

pub struct Messages<'a> {
    pub world: &'a World,
    pub rank: usize,
}

impl Network for Messages<'_> {
    type Block = Strided;
    type Request = Request;

    fn send(&self, rank: usize, tag: Tag, data: Strided) -> Request {
        let is_buffered = self.world.chance(2);
        let request = Rc::new(Cell::new(is_buffered.then_some(0)));
        let posted = if is_buffered {
            Posted::Buffered(data.to_vec())
        } else {
            Posted::Send(data, request.clone())
        };
        self.world.post((self.rank, rank, tag), posted);
        request
    }

    fn receive(&self, rank: usize, tag: Tag, buffer: Strided) -> Request {
        let request = Request::default();
        self.world.post((rank, self.rank, tag), Posted::Receive(buffer, request.clone()));
        request
    }

    fn poll(&self, request: &mut Request) -> Poll<Result<usize>> {
        ready!(self.world.pass(request.get().is_some()));
        Poll::Ready(Ok(request.take().unwrap()))
    }

    fn report(&self, _: Entry, own: &dyn Display, rank: usize, theirs: &dyn Display) {
        panic!("rank {} called {own}, but rank {rank} called {theirs}", self.rank);
    }
}
