//! The protocol on a SCIF connection's byte stream. The accepting side starts with a [`Hello`], so that the caller
//! sends its token to no other process. Then each side may send one [`Greeting`], followed by [`Signal`]s.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Address;
use crate::error::{Context, Error};
use crate::nonce::Nonce;
use crate::os::scif::ScifEndpoint;
use crate::version::VERSION;

/// How long `send_all` keeps trying. The stream is empty during a handshake, so a healthy one needs far less.
const LONGEST_SEND: Duration = Duration::from_secs(1);

/// The first message on a connection, by which the accepting side shows that it is the process that was dialled.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Hello {
    /// The sender's `VERSION`. This field must stay first, so that any release can recognise another's.
    pub version: u32,
    pub name: Nonce,
}

/// The handshake message over SCIF: who the sender is, and how to map its inbox.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Greeting {
    pub from: Address,
    /// The token from the receiver's address, which shows that the sender was given that address.
    pub token: Nonce,
    /// The offset of the window that holds the sender's inbox. In a probe, this and the next two fields are 0.
    pub offset: u64,
    pub slots: usize,
    pub pool_len: usize,
}

const_assert_eq!(size_of::<Hello>(), 20);
const_assert_eq!(size_of::<Greeting>(), 144);

/// A one-byte message to the peer's service thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// The sender has mapped the receiver's inbox, or has accepted the token in the receiver's probe.
    Ready = 1,
    /// The sender has written to a ring that the receiver does not poll, and cannot reach the doorbell itself.
    Notify,
    /// The sender has long been waiting for a reply, so the service thread is to run the hook of `Node::on_nudge`.
    Nudge,
}

/// What one call of [`Stream::receive`] found.
pub enum Received {
    Nothing,
    Greeting(Greeting),
    /// Which kinds of [`Signal`] arrived. Repeats of one kind count once.
    Signals {
        is_ready: bool,
        has_notified: bool,
        has_nudged: bool,
    },
    HangUp,
}

/// The service thread's end of a SCIF connection, which parses what arrives.
pub struct Stream {
    pub endpoint: Arc<ScifEndpoint>,
    /// The bytes of the greeting received so far, or `None` once it is complete and only signals follow.
    greeting: Option<Vec<u8>>,
}

impl ScifEndpoint {
    pub(crate) fn send_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        let began = Instant::now();
        while !bytes.is_empty() {
            if began.elapsed() > LONGEST_SEND {
                return Err(io::ErrorKind::TimedOut.into());
            }
            bytes = &bytes[self.send(bytes)?..];
        }
        Ok(())
    }
}

impl Stream {
    pub fn new(endpoint: ScifEndpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), greeting: Some(Vec::new()) }
    }

    pub fn accept(listener: &ScifEndpoint, own: &Address) -> io::Result<Self> {
        let endpoint = listener.accept()?;
        endpoint.send_all(Hello { version: VERSION, name: own.name }.as_bytes())?;
        Ok(Self::new(endpoint))
    }

    /// Reads what has arrived, without blocking. Fails for a greeting with another version or without the token of
    /// `own`.
    pub fn receive(&mut self, own: &Address) -> Result<Received, Error> {
        let mut bytes = [0; 256];
        let wanted =
            self.greeting.as_ref().map_or(bytes.len(), |part| size_of::<Greeting>() - part.len());
        let bytes = match self.endpoint.receive(&mut bytes[..wanted]) {
            Ok(received) => &bytes[..received],
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                return Ok(Received::HangUp);
            }
            Err(error) => return Err(error).trying_to("hear from it over SCIF"),
        };
        let Some(part) = &mut self.greeting else {
            let has = |signal| bytes.contains(&(signal as u8));
            return Ok(Received::Signals {
                is_ready: has(Signal::Ready),
                has_notified: has(Signal::Notify),
                has_nudged: has(Signal::Nudge),
            });
        };
        part.extend_from_slice(bytes);
        let Ok(greeting) = Greeting::read_from_bytes(part) else { return Ok(Received::Nothing) };
        self.greeting = None;
        Address::check_version(greeting.as_bytes())?;
        if greeting.token != own.token {
            return Err(Error::Protocol("a malformed greeting"));
        }
        Ok(Received::Greeting(greeting))
    }
}
