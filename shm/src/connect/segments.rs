//! Segments that a peer can attach at any time. It asks the owner's service thread for the descriptor, over
//! a connection of its own, so the two need no link and the owner need not be polling.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::socket::{self, Packet, RETRY};
use crate::address::{Address, Nonce};
use crate::error::{Context, Error, Unreachable};
use crate::lock;
use crate::os::credentials::same_user;
use crate::os::fork::{PrivateFd, PrivateInChild};
use crate::os::region::{Region, User};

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

pub fn attach(
    owner: &Address,
    (user, segment): (User, SegmentId),
    timeout: Duration,
) -> Result<Region, Error> {
    let (began, request) = (Instant::now(), Request { token: owner.token, segment });
    while let Some(left) = timeout.checked_sub(began.elapsed()) {
        match ask(owner, &request, left) {
            Ok(None) => return Err(Unreachable::User.into()),
            Ok(Some(Packet { bytes, files })) if !bytes.is_empty() => {
                return Region::map_for(user, files.first().ok_or(Error::NoSegment)?)
                    .trying_to("map its shared memory");
            }
            // Its backlog was full, or it hung up for lack of room.
            Ok(_) | Err(Errno::AGAIN | Errno::INTR | Errno::PIPE | Errno::CONNRESET) => {
                std::thread::sleep(RETRY)
            }
            Err(Errno::CONNREFUSED) => return Err(Error::Absent),
            Err(error) => return Err(error).trying_to("receive a peer's shared memory"),
        }
    }
    Err(Error::TimedOut(timeout))
}

/// `None` if another user listens there.
fn ask(
    owner: &Address,
    request: &Request,
    timeout: Duration,
) -> rustix::io::Result<Option<Packet>> {
    let socket = socket::connect(&owner.socket_name())?;
    let exchange = |_| {
        socket::send(&socket, request.as_bytes(), &[])?;
        socket::wait(&socket, timeout)?;
        socket::receive(&socket)
    };
    same_user(&socket).map(exchange).transpose()
}
