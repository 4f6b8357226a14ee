//! Segments that a peer can attach at any time. It asks the owner's service thread for the descriptor, over
//! a connection of its own, so the two need no link and the owner need not be polling.

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::socket::{self, RETRY};
use crate::address::{Address, Nonce};
use crate::error::{Context, Error, Unreachable};
use crate::lock;
use crate::os::credentials::same_user;
use crate::os::fork::PrivateFd;
use crate::os::region::{self, Region, User};
use crate::os::snapshot::PrivateInChild;

/// Names a segment among those of its node. Names are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct SegmentId(pub(crate) u64);

#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Request {
    /// The owner's.
    token: Nonce,
    segment: SegmentId,
}

/// Shared memory that peers can attach until this is dropped. What they have attached then stays valid.
pub struct Segment {
    id: SegmentId,
    region: Region,
    exports: Arc<Exports>,
}

impl Segment {
    /// What a peer gives to [`Node::attach`](crate::Node::attach).
    pub fn id(&self) -> SegmentId {
        self.id
    }

    /// Its bytes, which start as zeros.
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// See [`region::reserve`].
    pub(crate) fn reserve(&self, range: Range<usize>) -> Result<(), Error> {
        region::reserve(&lock(&self.exports.files)[&self.id], range).trying_to("make shared memory")
    }

    /// See [`Region::keep_from_children`].
    pub(crate) fn keep_from_children(&self) -> Option<PrivateInChild> {
        self.region.keep_from_children(lock(&self.exports.files).get(&self.id)?)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        lock(&self.exports.files).remove(&self.id);
    }
}

/// The segments of one node.
#[derive(Default)]
pub struct Exports {
    files: Mutex<HashMap<SegmentId, PrivateFd>>,
    made: AtomicU64,
}

impl Exports {
    pub fn create(self: &Arc<Self>, user: User, len: usize) -> Result<Segment, Error> {
        let (region, file) = Region::create_for(user, len).trying_to("make shared memory")?;
        let id = SegmentId(self.made.fetch_add(1, Relaxed));
        lock(&self.files).insert(id, file);
        Ok(Segment { id, region, exports: Arc::clone(self) })
    }

    /// Answers `packet`, if it is a request that bears our token. A caller that gets no answer asks again.
    pub fn answer(&self, own: &Address, socket: &OwnedFd, packet: &[u8]) -> bool {
        let request =
            Request::read_from_bytes(packet).ok().filter(|request| request.token == own.token);
        request.is_some_and(|request| {
            let files = lock(&self.files);
            let _ =
                socket::send(socket, b"+", files.get(&request.segment).map(AsFd::as_fd).as_slice());
            true
        })
    }
}

/// A request for one segment of a peer's, from the first call to the answer.
pub struct Fetch {
    owner: Address,
    user: User,
    segment: SegmentId,
    began: Instant,
    /// The connection on which the request has gone, unless that has yet to be made.
    pub socket: Option<PrivateFd>,
}

impl Fetch {
    pub fn new(owner: Address, user: User, segment: SegmentId) -> Self {
        Self { owner, user, segment, began: Instant::now(), socket: None }
    }

    /// Sends the request or reads the answer, without waiting. Returns the outcome once there is one. Until then, call
    /// it again when the socket can be read, or after [`RETRY`] if there is none.
    pub fn advance(&mut self, timeout: Duration) -> Option<Result<Region, Error>> {
        let step = match &self.socket {
            None => self.ask(),
            Some(socket) => socket::receive(socket).map(|packet| {
                let file = packet.files.first().ok_or(Error::NoSegment);
                let map =
                    |file| Region::map_for(self.user, file).trying_to("map its shared memory");
                (!packet.bytes.is_empty()).then(|| file.and_then(map))
            }),
        };
        match step {
            Ok(outcome @ Some(_)) => return outcome,
            Err(Errno::AGAIN | Errno::INTR) => {}
            // It hung up for lack of room.
            Ok(None) | Err(Errno::PIPE | Errno::CONNRESET) => self.socket = None,
            Err(Errno::CONNREFUSED) => return Some(Err(Error::Absent)),
            Err(error) => return Some(Err(error).trying_to("receive a peer's shared memory")),
        }
        (self.began.elapsed() >= timeout).then_some(Err(Error::TimedOut(timeout)))
    }

    /// Once the request has gone, it fails with `AGAIN`, as there is no answer yet.
    fn ask(&mut self) -> rustix::io::Result<Option<Result<Region, Error>>> {
        let socket = socket::connect(&self.owner.socket_name())?;
        if same_user(&socket).is_none() {
            return Ok(Some(Err(Unreachable::User.into())));
        }
        let request = Request { token: self.owner.token, segment: self.segment };
        socket::send(&socket, request.as_bytes(), &[])?;
        self.socket = Some(socket);
        Err(Errno::AGAIN)
    }

    /// Waits for the outcome.
    pub fn finish(mut self, timeout: Duration) -> Result<Region, Error> {
        loop {
            if let Some(outcome) = self.advance(timeout) {
                return outcome;
            }
            match &self.socket {
                Some(socket) => {
                    _ = socket::wait(socket, timeout.saturating_sub(self.began.elapsed()))
                }
                None => std::thread::sleep(RETRY),
            }
        }
    }
}
