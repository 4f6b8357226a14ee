//! Unix sockets in the abstract namespace, which leave no file behind. Only [`wait`] blocks.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::cmsg_space;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::os::fork::PrivateFd;

/// The pause before another try, when a backlog or the user's allowance of descriptors is used up.
pub const RETRY: Duration = Duration::from_millis(2);

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 4096;
const LONGEST_PACKET: usize = 256;

pub struct Packet {
    pub bytes: Vec<u8>,
    pub files: Vec<OwnedFd>,
}

fn open(kind: SocketType) -> Result<PrivateFd> {
    net::socket_with(AddressFamily::UNIX, kind, FLAGS, None).map(PrivateFd::from)
}

fn address(name: &str) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("rsamsh-{name}").as_bytes())
}

/// Where the process that listens as `name` takes datagrams.
fn datagram_address(name: &str) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("rsamsh.{name}").as_bytes())
}

pub fn listen(name: &str) -> Result<PrivateFd> {
    let socket = open(SocketType::SEQPACKET)?;
    net::bind(&socket, &address(name)?)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket)
}

pub fn connect(name: &str) -> Result<PrivateFd> {
    let socket = open(SocketType::SEQPACKET)?;
    net::connect(&socket, &address(name)?)?;
    Ok(socket)
}

pub fn accept(listener: &OwnedFd) -> Result<PrivateFd> {
    net::accept_with(listener, FLAGS).map(PrivateFd::from)
}

pub fn send(socket: &OwnedFd, bytes: &[u8], files: &[BorrowedFd<'_>]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(files.is_empty() || control.push(SendAncillaryMessage::ScmRights(files)));
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).map(drop)
}

/// Makes the other side's sends fail from now on. What it has sent can still be received, and answered.
pub fn refuse_packets(socket: &OwnedFd) -> Result<()> {
    net::shutdown(socket, net::Shutdown::Read)
}

/// A socket for every [`Contact`] of this process.
pub fn open_caller() -> Result<PrivateFd> {
    open(SocketType::DGRAM)
}

/// The socket that they reach. It becomes readable with each call.
pub fn take_calls(name: &str) -> Result<PrivateFd> {
    let socket = open(SocketType::DGRAM)?;
    net::bind(&socket, &datagram_address(name)?)?;
    Ok(socket)
}

/// A way to a peer's service thread that takes no descriptor of its own.
#[derive(Clone)]
pub struct Contact {
    caller: Arc<PrivateFd>,
    address: SocketAddrUnix,
}

impl Contact {
    pub fn new(caller: Arc<PrivateFd>, name: &str) -> Result<Self> {
        Ok(Self { caller, address: datagram_address(name)? })
    }

    /// Wakes that thread. If this fails, it wakes for its next heartbeat.
    pub fn call(&self) {
        let _ = net::sendto(&self.caller, b"!", SendFlags::NOSIGNAL, &self.address);
    }

    /// Whether that thread has ended. The kernel answers, and the peer notices nothing.
    pub fn has_ended(&self) -> bool {
        net::connect(&self.caller, &self.address) == Err(Errno::CONNREFUSED)
    }
}

/// Waits until `socket` can be read or has been shut, and returns what is the case.
pub fn wait(socket: &OwnedFd, timeout: Duration) -> Result<PollFlags> {
    let mut watched = [PollFd::new(socket, PollFlags::IN)];
    retry_on_intr(|| poll(&mut watched, timeout.try_into().ok().as_ref()))?;
    Ok(watched[0].revents())
}

/// The next packet. An empty one means that the other side has closed.
pub fn receive(socket: &OwnedFd) -> Result<Packet> {
    // Linux looks at the queue first and for a hang-up second. If the other side sends and closes in between, it
    // reports the end with the packet still queued. Nothing comes after a hang-up, so a second look is right.
    let packet = receive_once(socket)?;
    if packet.bytes.is_empty() { receive_once(socket) } else { Ok(packet) }
}

fn receive_once(socket: &OwnedFd) -> Result<Packet> {
    let mut bytes = [0; LONGEST_PACKET];
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut bytes)];
    let got = net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            files.extend(passed);
        }
    }
    // The kernel drops the descriptors for which this process has no room.
    if got.flags.contains(ReturnFlags::CTRUNC) && files.len() < 2 {
        return Err(Errno::MFILE);
    }
    Ok(Packet { bytes: bytes[..got.bytes].to_vec(), files })
}
