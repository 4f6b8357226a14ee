//! Shared segments that a peer can attach at any time. The peer asks the owner's service thread for the descriptor over
//! a new connection, so the two need no link, and the owner's rank need not be polling.

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::address::Address;
use crate::error::{Context, Error, Unreachable};
use crate::lock;
use crate::nonce::Nonce;
use crate::os::credentials::same_user;
use crate::os::fork::PrivateFd;
use crate::os::memfd::{self, User};
use crate::os::region::Region;
use crate::os::snapshot::PrivateInChild;
use crate::os::socket::{self, RETRY};

/// Identifies a segment among those of its node. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct SegmentId(pub(crate) u64);

/// The packet by which a peer asks for a segment's descriptor.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Request {
    /// The token from the owner's address, without which the owner does not answer.
    token: Nonce,
    segment: SegmentId,
}

/// Shared memory that peers can attach until this is dropped. Mappings that they have made stay valid after that.
pub struct Segment {
    id: SegmentId,
    region: Region,
    exports: Arc<Exports>,
}

impl Segment {
    /// Returns the id that a peer gives to [`Node::attach`](crate::Node::attach).
    pub fn id(&self) -> SegmentId {
        self.id
    }

    /// Returns the segment's memory, which starts as zeros.
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// Allocates the pages of `range` at once where a later page fault could fail: see [`memfd::reserve`].
    pub(crate) fn reserve(&self, range: Range<usize>) -> Result<(), Error> {
        memfd::reserve(&lock(&self.exports.files)[&self.id], range).trying_to("make shared memory")
    }

    /// The offset of the first page at or after `offset` that has been touched.
    pub(crate) fn next_data(&self, offset: usize) -> Option<usize> {
        let files = lock(&self.exports.files);
        seek(files.get(&self.id)?, SeekFrom::Data(offset as u64)).ok().map(|at| at as usize)
    }

    /// Gives forked children a private copy of the segment until the result is dropped.
    pub(crate) fn keep_from_children(&self) -> Option<PrivateInChild> {
        self.region.keep_from_children(lock(&self.exports.files).get(&self.id)?)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        lock(&self.exports.files).remove(&self.id);
    }
}

/// The descriptors of one node's live segments, which its service thread hands to peers.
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

    /// If `packet` is a [`Request`] with the token of `own`, sends the segment's descriptor, or none for an unknown id,
    /// and returns true. A failed send is ignored, since the caller then asks again.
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

/// The client's side of a request for one of a peer's segments, from the first connect to the mapping.
pub struct Fetch {
    owner: Address,
    user: User,
    segment: SegmentId,
    began: Instant,
    /// The connection on which the request was sent, or `None` if it has yet to be sent.
    pub socket: Option<PrivateFd>,
}

impl Fetch {
    pub fn new(owner: Address, user: User, segment: SegmentId) -> Self {
        Self { owner, user, segment, began: Instant::now(), socket: None }
    }

    /// Sends the request or reads the answer, without blocking, and returns the outcome once there is one. After
    /// `None`, call this again when `socket` is readable, or after [`RETRY`] if there is no socket.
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
            // The owner hung up without an answer, as it does when it has too many callers, so the next call asks
            // again.
            Ok(None) | Err(Errno::PIPE | Errno::CONNRESET) => self.socket = None,
            Err(Errno::CONNREFUSED) => return Some(Err(Error::Absent)),
            Err(error) => return Some(Err(error).trying_to("receive a peer's shared memory")),
        }
        (self.began.elapsed() >= timeout).then_some(Err(Error::TimedOut(timeout)))
    }

    /// Connects and sends the request. On success this returns `EAGAIN`, as a read would while no answer has come.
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

    /// Blocks until the segment is mapped, the request fails or `timeout` has passed.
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
