//! Copies by SCIF's DMA engine. For each transfer, one side registers its buffer as a window. The other side starts the
//! copy, and polls a word that the driver sets when it is done. Windows are not cached, so none outlives its memory.

use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex};

use config::{Counter, Counts, SingleCopy};

use crate::memory::Memory;
use crate::os::region::{Region, Words};
use crate::os::scif::{ScifEndpoint, Window};
use crate::{Direction, Exposed, Refused, lock};

const WORD: usize = size_of::<u64>();

/// A registered page of completion words for the driver to set. Each transfer in flight has a word of its own, since
/// completions may come in any order.
struct Signals {
    words: Words,
    window: Window,
    /// The offset of each unused word, with the last value that was asked for in it.
    free: Mutex<Vec<(usize, u64)>>,
}

impl Signals {
    fn new(endpoint: &Arc<ScifEndpoint>) -> std::io::Result<Self> {
        let (page, _) = Region::create(rustix::param::page_size())?;
        let free = Mutex::new((0..page.len()).step_by(WORD).map(|at| (at, 0)).collect());
        Ok(Self { window: endpoint.share(&page)?, words: page.into_words(), free })
    }
}

/// DMA transfers with one peer. `ours` and `theirs` may be the same connection.
pub struct Dma {
    /// The connection on which this process registers windows for the peer.
    ours: Arc<ScifEndpoint>,
    /// The connection on which this process reaches the peer's windows.
    theirs: Arc<ScifEndpoint>,
    mode: SingleCopy,
    signals: Mutex<Option<Arc<Signals>>>,
    counts: &'static Counts,
}

impl Dma {
    pub(crate) fn new(
        ours: Arc<ScifEndpoint>,
        theirs: Arc<ScifEndpoint>,
        mode: SingleCopy,
        counts: &'static Counts,
    ) -> Self {
        Self { ours, theirs, mode, signals: Mutex::new(None), counts }
    }

    /// Whether this process's `scif_dma` setting allows a copy in `direction`, as seen by the side that makes it.
    pub fn allows(&self, direction: Direction) -> bool {
        direction.is_allowed_by(self.mode)
    }

    /// Registers `bytes`, so that the peer can copy them by DMA until the window is dropped.
    pub fn register(&self, bytes: &Exposed) -> Result<Window, Refused> {
        let theirs = bytes.direction().reversed();
        self.allows(theirs).then(|| self.ours.expose(bytes).ok()).flatten().ok_or(Refused)
    }

    /// Starts a DMA copy between `bytes` and the window that the peer has registered at `offset`.
    pub fn start(&self, bytes: &Exposed, offset: u64) -> Result<DmaTransfer, Refused> {
        if !self.allows(bytes.direction()) {
            return Err(Refused);
        }
        let signals = self.signals().map_err(|_| Refused)?;
        let (at, last) = lock(&signals.free).pop().ok_or(Refused)?;
        let transfer = DmaTransfer { signals, at, value: last + 1 };
        self.theirs.transfer(bytes, offset).map_err(|_| Refused)?;
        let word = transfer.signals.window.offset() + at as u64;
        self.theirs.signal(word, transfer.value).map_err(|_| Refused)?;
        self.counts.add(Counter::ScifDmas, 1);
        Ok(transfer)
    }

    fn signals(&self) -> std::io::Result<Arc<Signals>> {
        let mut signals = lock(&self.signals);
        Ok(Arc::clone(match &mut *signals {
            Some(signals) => signals,
            none => none.insert(Arc::new(Signals::new(&self.theirs)?)),
        }))
    }
}

/// A DMA copy in flight. Dropping an unfinished one blocks until the device has stopped using the buffer.
pub struct DmaTransfer {
    signals: Arc<Signals>,
    at: usize,
    value: u64,
}

impl DmaTransfer {
    /// Whether all bytes have been copied. If the peer is lost, this may never become true.
    pub fn is_finished(&self) -> bool {
        self.signals.words.load(self.at, Acquire) == self.value
    }
}

impl Drop for DmaTransfer {
    fn drop(&mut self) {
        if !self.is_finished() {
            self.signals.window.endpoint().wait_for_transfers();
        }
        lock(&self.signals.free).push((self.at, self.value));
    }
}
