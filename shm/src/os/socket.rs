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

use crate::os::fork::{PrivateFd, without_forks};

/// The pause before another try, when a listen queue is full or the user has too many descriptors in flight.
pub const RETRY: Duration = Duration::from_millis(2);

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The length of a listener's queue of connections. The kernel lowers it to `net.core.somaxconn`.
const LISTEN_QUEUE: i32 = 4096;
const LONGEST_PACKET: usize = 256;

/// One received message, with the descriptors that were passed in it.
pub struct Packet {
    pub bytes: Vec<u8>,
    pub files: Vec<PrivateFd>,
}

fn open(kind: SocketType) -> Result<PrivateFd> {
    PrivateFd::open(|| net::socket_with(AddressFamily::UNIX, kind, FLAGS, None))
}

fn address(name: &str) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("rsamsh-{name}").as_bytes())
}

/// Returns the address of the datagram socket that belongs to the process which listens as `name`.
fn datagram_address(name: &str) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("rsamsh.{name}").as_bytes())
}

pub fn listen(name: &str) -> Result<PrivateFd> {
    let socket = open(SocketType::SEQPACKET)?;
    net::bind(&socket, &address(name)?)?;
    net::listen(&socket, LISTEN_QUEUE)?;
    Ok(socket)
}

pub fn connect(name: &str) -> Result<PrivateFd> {
    let socket = open(SocketType::SEQPACKET)?;
    net::connect(&socket, &address(name)?)?;
    Ok(socket)
}

pub fn accept(listener: &OwnedFd) -> Result<PrivateFd> {
    PrivateFd::open(|| net::accept_with(listener, FLAGS))
}

pub fn send(socket: &OwnedFd, bytes: &[u8], files: &[BorrowedFd<'_>]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(
        files.is_empty() || control.push(SendAncillaryMessage::ScmRights(files)),
        "a packet has more than two descriptors"
    );
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).map(drop)
}

/// Makes the other side's later sends fail. Packets that it has already sent can still be received and answered.
pub fn refuse_packets(socket: &OwnedFd) -> Result<()> {
    net::shutdown(socket, net::Shutdown::Read)
}

/// Opens the unbound datagram socket from which every [`Contact`] of this process sends.
pub fn open_datagram() -> Result<PrivateFd> {
    open(SocketType::DGRAM)
}

/// Opens the datagram socket that peers' [`Contact`]s for `name` send to. Each datagram wakes the service thread.
pub fn bind_datagram(name: &str) -> Result<PrivateFd> {
    let socket = open(SocketType::DGRAM)?;
    net::bind(&socket, &datagram_address(name)?)?;
    Ok(socket)
}

/// Wakes or checks on one peer's service thread. All contacts share one socket, so a peer costs no descriptor.
#[derive(Clone)]
pub struct Contact {
    caller: Arc<PrivateFd>,
    address: SocketAddrUnix,
}

impl Contact {
    pub fn new(caller: Arc<PrivateFd>, name: &str) -> Result<Self> {
        Ok(Self { caller, address: datagram_address(name)? })
    }

    /// Wakes the peer's service thread with a datagram. If the send fails, that thread wakes for its next heartbeat.
    pub fn call(&self) {
        let _ = net::sendto(&self.caller, b"!", SendFlags::NOSIGNAL, &self.address);
    }

    /// Whether the peer's service thread has ended, which closes its socket. The kernel answers this `connect` itself,
    /// so it also works for a peer that is stopped.
    pub fn has_ended(&self) -> bool {
        net::connect(&self.caller, &self.address) == Err(Errno::CONNREFUSED)
    }
}

/// Waits up to `timeout` for `socket` to be readable or shut down. Returns the poll flags, which are empty on a
/// timeout.
pub fn wait(socket: &OwnedFd, timeout: Duration) -> Result<PollFlags> {
    let mut watched = [PollFd::new(socket, PollFlags::IN)];
    retry_on_intr(|| poll(&mut watched, timeout.try_into().ok().as_ref()))?;
    Ok(watched[0].revents())
}

/// Receives the next packet, or fails with `EAGAIN`. An empty packet means that the other side has closed.
pub fn receive(socket: &OwnedFd) -> Result<Packet> {
    // Linux checks the queue first and for a hang-up second. If the other side sends and closes in between, the end is
    // reported with the packet still queued. Nothing can arrive after a hang-up, so a second read is conclusive.
    let packet = receive_once(socket)?;
    if packet.bytes.is_empty() { receive_once(socket) } else { Ok(packet) }
}

fn receive_once(socket: &OwnedFd) -> Result<Packet> {
    let mut bytes = [0; LONGEST_PACKET];
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut bytes)];
    let mut files = Vec::new();
    let got = without_forks(|| {
        let got = net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(passed) = message {
                files.extend(passed.map(PrivateFd::mark));
            }
        }
        Result::Ok(got)
    })?;
    // `CTRUNC` with descriptors missing means that the kernel dropped them, because this process is at `ulimit -n`.
    if got.flags.contains(ReturnFlags::CTRUNC) && files.len() < 2 {
        return Err(Errno::MFILE);
    }
    Ok(Packet { bytes: bytes[..got.bytes].to_vec(), files })
}
