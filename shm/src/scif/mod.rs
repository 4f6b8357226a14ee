//! Links over SCIF, between the nodes of one machine such as a host and its PCIe cards.
//!
//! The rings are the same as in shared memory. Each side registers its inbox, which over SCIF also holds the pair's
//! bulk buffers. The other side maps that inbox, and only ever stores to it.

mod dial;
mod dma;
mod stream;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use config::{Settings, Transport};

pub(crate) use dial::{dial, probe};
pub use dma::{Dma, DmaTransfer};
pub(crate) use stream::{Greeting, Received, Signal, Stream};

use crate::Error;
use crate::os::scif::{Calls, Port, ScifEndpoint, Window};

/// How often a registration or a mapping is tried while the driver is short of resources.
const TRIES: u32 = 30;
const PAUSE: Duration = Duration::from_millis(1);

/// The paths of the SCIF device under Intel's MPSS driver and under Linux's own.
const DEVICES: [&str; 2] = ["/dev/mic/scif", "/dev/scif"];

/// Whether to load libscif: either the user asked for SCIF, or the device exists. The library is not simply tried,
/// because a failed `dlopen` can corrupt the heap under UCX's memory hooks.
pub fn is_scif_wanted(settings: &Settings) -> bool {
    match settings.transport {
        Transport::Shm => false,
        Transport::Scif => true,
        Transport::Auto => {
            settings.names_scif_library() || DEVICES.iter().any(|device| Path::new(device).exists())
        }
    }
}

/// The loaded libscif, and the port on which this process listens for peers.
pub(crate) struct Device {
    pub calls: Arc<Calls>,
    pub listener: ScifEndpoint,
    pub port: Port,
}

impl Device {
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        let open = || {
            let calls = Calls::load(&settings.scif_library)?;
            let listener = ScifEndpoint::open(&calls)?;
            let port = Port { node: calls.own_node()?, port: listener.listen()? };
            Ok(Self { calls, listener, port })
        };
        open().map_err(Error::NoScif)
    }
}

/// Runs `step` up to `TRIES` times while it fails with `EAGAIN`, by which the driver reports a lack of resources.
pub(crate) fn retry_while_busy<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..TRIES {
        match step() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
    step()
}

/// The SCIF-specific part of a link. It replaces the home, socket and process id of a peer in shared memory.
pub(crate) struct Bridge {
    /// This process's inbox, registered on the connection over which its greeting went.
    pub inbox: Window,
    pub dma: Dma,
}

impl Bridge {
    /// Sends `signal` to the peer's service thread. Errors are ignored: a full stream already holds enough signals, and
    /// this process's service thread notices a closed one.
    pub fn signal(&self, signal: Signal) {
        let _ = self.inbox.endpoint().send(&[signal as u8]);
    }
}
