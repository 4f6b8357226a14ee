//! The byte stream of a connection. The side that accepts starts with a [`Hello`], so that no token goes
//! to a stranger. After that either side may send one [`Greeting`], and then [`Signal`]s.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Address;
use crate::address::Nonce;
use crate::error::{Context, Error};
use crate::os::scif::ScifEndpoint;
use crate::version::VERSION;

/// The stream is empty during a handshake, so it takes a few bytes long before this.
const LONGEST_SEND: Duration = Duration::from_secs(1);

#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Hello {
    /// Comes first in every version.
    pub version: u32,
    pub name: Nonce,
}

#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Greeting {
    pub from: Address,
    /// The token of the process that is greeted.
    pub token: Nonce,
    /// The window with the sender's inbox. A probe has none, and its lengths are 0.
    pub offset: u64,
    pub slots: usize,
    pub pool_len: usize,
}

const_assert_eq!(size_of::<Hello>(), 20);
const_assert_eq!(size_of::<Greeting>(), 144);

/// One byte each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// The sender has mapped our inbox, or has found a probe's token right.
    Ready = 1,
    /// It has written to a ring that is not watched.
    Notify,
    /// It has long been waiting for a reply.
    Nudge,
}

pub enum Heard {
    Nothing,
    Greeting(Greeting),
    /// Whether each [`Signal`] came, in their order.
    Signals([bool; 3]),
    HangUp,
}

/// The service thread's end of a connection.
pub struct Stream {
    pub endpoint: Arc<ScifEndpoint>,
    /// What has come of the greeting, until it is whole.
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

    /// Reads some of what has come. A greeting must bear our token.
    pub fn hear(&mut self, own: &Address) -> Result<Heard, Error> {
        let mut bytes = [0; 256];
        let wanted =
            self.greeting.as_ref().map_or(bytes.len(), |part| size_of::<Greeting>() - part.len());
        let bytes = match self.endpoint.receive(&mut bytes[..wanted]) {
            Ok(received) => &bytes[..received],
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                return Ok(Heard::HangUp);
            }
            Err(error) => return Err(error).trying_to("hear from it over SCIF"),
        };
        let Some(part) = &mut self.greeting else {
            let signals = [Signal::Ready, Signal::Notify, Signal::Nudge];
            return Ok(Heard::Signals(signals.map(|signal| bytes.contains(&(signal as u8)))));
        };
        part.extend_from_slice(bytes);
        let Ok(greeting) = Greeting::read_from_bytes(part) else { return Ok(Heard::Nothing) };
        self.greeting = None;
        Address::check_version(greeting.as_bytes())?;
        if greeting.token != own.token {
            return Err(Error::Protocol("a malformed greeting"));
        }
        Ok(Heard::Greeting(greeting))
    }
}
