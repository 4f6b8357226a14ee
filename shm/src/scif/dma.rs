//! Copies by SCIF's DMA engine. One side lends its bytes as a window, for one transfer, and the other
//! copies and polls a word that a fence sets. No window is cached, so none can outlive its memory.

use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex};

use config::{Counter, Counts, SingleCopy};

use crate::memory::Memory;
use crate::os::region::{Region, Words};
use crate::os::scif::{ScifEndpoint, Window};
use crate::{Direction, Exposed, Refused, lock};

const WORD: usize = size_of::<u64>();

/// A page of words for fences to set. Each transfer has its own, as signals may come in any order.
struct Signals {
    words: Words,
    window: Window,
    /// Where each unused word lies, and the value that it was last set to.
    free: Mutex<Vec<(usize, u64)>>,
}

impl Signals {
    fn new(endpoint: &Arc<ScifEndpoint>) -> std::io::Result<Self> {
        let (page, _) = Region::create(rustix::param::page_size())?;
        let free = Mutex::new((0..page.len()).step_by(WORD).map(|at| (at, 0)).collect());
        Ok(Self { window: endpoint.share(&page)?, words: page.into_words(), free })
    }
}

/// DMA with one peer. The two connections may be one.
pub struct Dma {
    /// Where the peer reaches our windows, and where we reach its.
    ours: Arc<ScifEndpoint>,
    theirs: Arc<ScifEndpoint>,
    mode: SingleCopy,
    signals: Mutex<Option<Arc<Signals>>>,
    counts: &'static Counts,
}

impl Dma {
    pub(crate) fn new(
        [ours, theirs]: [Arc<ScifEndpoint>; 2],
        mode: SingleCopy,
        counts: &'static Counts,
    ) -> Self {
        Self { ours, theirs, mode, signals: Mutex::new(None), counts }
    }

    /// Whether this process's settings allow a transfer that either side makes in this direction.
    pub fn allows(&self, direction: Direction) -> bool {
        direction.is_allowed_by(self.mode)
    }

    /// Lets the peer copy `bytes` until the window is dropped.
    pub fn lend(&self, bytes: &Exposed) -> Result<Window, Refused> {
        let theirs = bytes.direction().reversed();
        self.allows(theirs).then(|| self.ours.lend(bytes).ok()).flatten().ok_or(Refused)
    }

    /// Starts to copy `bytes` to or from the window that the peer has lent at `offset`.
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

/// A copy that is under way. Dropping one that has not finished waits for it.
pub struct DmaTransfer {
    signals: Arc<Signals>,
    at: usize,
    value: u64,
}

impl DmaTransfer {
    /// Whether all bytes have moved. If the peer is lost they never will.
    pub fn is_finished(&self) -> bool {
        self.signals.words.load(self.at, Acquire) == self.value
    }
}

impl Drop for DmaTransfer {
    fn drop(&mut self) {
        if !self.is_finished() {
            self.signals.window.endpoint().settle();
        }
        lock(&self.signals.free).push((self.at, self.value));
    }
}
