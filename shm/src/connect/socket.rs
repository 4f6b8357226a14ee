//! Unix sockets in the abstract namespace, which leave no file behind. Only [`wait`] blocks.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::cmsg_space;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::os::fork::PrivateFd;

/// The whole of a packet that asks the other side's thread to look at its requests.
pub const NUDGE: &[u8] = b"!";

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

fn open(name: &str) -> Result<(PrivateFd, SocketAddrUnix)> {
    let name = format!("rsamsh-{name}");
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    Ok((socket.into(), SocketAddrUnix::new_abstract_name(name.as_bytes())?))
}

pub fn listen(name: &str) -> Result<PrivateFd> {
    let (socket, address) = open(name)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket)
}

pub fn connect(name: &str) -> Result<PrivateFd> {
    let (socket, address) = open(name)?;
    net::connect(&socket, &address)?;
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

/// A full socket holds nudges enough, and a closed one is noticed by the service thread.
pub fn nudge(socket: &OwnedFd) {
    let _ = net::send(socket, NUDGE, SendFlags::NOSIGNAL);
}

/// Waits until `socket` can be read or has been shut, and returns what is the case.
pub fn wait(socket: &OwnedFd, timeout: Duration) -> Result<PollFlags> {
    let mut watched = [PollFd::new(socket, PollFlags::IN)];
    retry_on_intr(|| poll(&mut watched, timeout.try_into().ok().as_ref()))?;
    Ok(watched[0].revents())
}

/// The next packet. An empty one means that the other side has closed.
pub fn receive(socket: &OwnedFd) -> Result<Packet> {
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
