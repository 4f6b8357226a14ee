//! Links between the nodes of one machine, such as a host and its PCIe cards.
//!
//! The rings are the same as in shared memory. Each side registers its inbox, which here has the pair's
//! bulk buffers too, and the other maps it and only ever stores to it.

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
pub(crate) use stream::{Greeting, Heard, Signal, Stream};

use crate::Error;
use crate::os::scif::{Calls, Port, ScifEndpoint, Window};

/// How often a registration or a mapping is tried while the driver is short of resources.
const TRIES: u32 = 30;
const PAUSE: Duration = Duration::from_millis(1);

/// Where MPSS's driver and Linux's own have their device.
const DEVICES: [&str; 2] = ["/dev/mic/scif", "/dev/scif"];

/// Whether to load libscif: the user asks for it, or there is a device. A `dlopen` is never harmless: one
/// that failed has corrupted the heap under UCX's memory hooks.
pub fn is_scif_wanted(settings: &Settings) -> bool {
    match settings.transport {
        Transport::Shm => false,
        Transport::Scif => true,
        Transport::Auto => {
            settings.names_scif_library() || DEVICES.iter().any(|device| Path::new(device).exists())
        }
    }
}

/// This process's port.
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

/// Repeats a step of a handshake that fails for lack of resources.
pub(crate) fn persist<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..TRIES {
        match step() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
    step()
}

/// What a link over SCIF has instead of the peer's home, socket and process id.
pub(crate) struct Bridge {
    /// Our inbox, on the connection over which we greeted.
    pub inbox: Window,
    pub dma: Dma,
}

impl Bridge {
    /// Has the peer's service thread act. A full stream holds signals enough, and a closed one is noticed
    /// by our own service thread.
    pub fn signal(&self, signal: Signal) {
        let _ = self.inbox.endpoint().send(&[signal as u8]);
    }
}
