//! The library's [`Host`]: the endpoint's regions and the context's handlers, to which its peers' requests are applied.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use engine::{Extent, Fault, Host, Rights};
use rustc_hash::FxHashMap;
use shm::{PeerId, Sink, Source, entry};

use super::common::Common;
use super::greeting::Sender;
use super::queue::Completion;
use crate::operation::GREETING;
use crate::region::KnownRegions;

pub type Handler = Box<dyn FnMut(&Sender, &[u8], &mut Vec<u8>) + Send>;

pub struct Services {
    pub regions: KnownRegions,
    pub handlers: FxHashMap<u64, Handler>,
    /// The [`Completion::Arrived`] entries that the driver has yet to move to the context's queue.
    pub arrivals: Vec<Completion>,
    /// For each link, the context at its other end, once that has sent a greeting. Link 0 is this context itself.
    senders: Vec<Option<Sender>>,
    context_list: Arc<[u8]>,
    largest_reply: usize,
    /// A reused private copy of a handler's input, since the original may lie in memory that the peer can write.
    request: Vec<u8>,
}

impl Services {
    pub fn new(common: &Common, own: Sender, largest_reply: usize) -> Self {
        let (handlers, arrivals, request) = Default::default();
        Self {
            regions: KnownRegions::new(Arc::clone(&common.regions)),
            handlers,
            arrivals,
            senders: vec![Some(own)],
            context_list: Arc::clone(&common.context_list),
            largest_reply,
            request,
        }
    }
}

impl Host for Services {
    const NEEDS_ALIGNMENT: bool = true;

    #[inline]
    fn read<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> Result<T, Fault> {
        self.write(whole, range, Rights::Read, |sink| with(sink.as_source()))
    }

    #[inline]
    fn write<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        rights: Rights,
        with: impl FnOnce(Sink<'_>) -> T,
    ) -> Result<T, Fault> {
        let registration = self.regions.find(whole.start.key)?;
        registration.check_open()?;
        let range = registration.admit(whole, range, rights)?;
        // The region may close at any time, so only this second check, under the buffer's lock, is decisive.
        registration.buffer.with_sink(range, |sink| registration.check_open().map(|()| with(sink)))
    }

    fn call(
        &mut self,
        from: PeerId,
        handler: u64,
        request: Source<'_>,
        reply: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        self.request.clear();
        request.append_to(&mut self.request);
        let sender = entry(&mut self.senders, from);
        if handler == GREETING {
            *sender = Sender::from_greeting(&self.request);
            reply.extend_from_slice(&self.context_list);
            return Ok(());
        }
        let (handler, sender) =
            self.handlers.get_mut(&handler).zip(sender.as_ref()).ok_or(Fault::NoHandler)?;
        catch_unwind(AssertUnwindSafe(|| handler(sender, &self.request, reply)))
            .map_err(|_| Fault::Panic)?;
        if reply.len() > self.largest_reply { Err(Fault::LongReply) } else { Ok(()) }
    }

    #[inline]
    fn finished(&mut self, from: PeerId, whole: Extent, used: Rights, data: Option<u64>) {
        if let Some(data) = data
            && let Some(sender) = entry(&mut self.senders, from).clone()
        {
            self.arrivals.push(Completion::Arrived { sender, data });
        }
        if let Ok(registration) = self.regions.find(whole.start.key) {
            registration.count(used);
        }
    }
}
