//! What a context offers its peers: the endpoint's regions, and its own handlers.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use engine::{Extent, Fault, Host};
use rustc_hash::FxHashMap;
use shm::{PeerId, Sink, Source, entry};

use super::{Common, Sender};
use crate::operation::GREETING;
use crate::region::KnownRegions;
use crate::{Completion, Rights};

pub type Handler = Box<dyn FnMut(&Sender, &[u8], &mut Vec<u8>) + Send>;

pub struct Services {
    pub regions: KnownRegions,
    pub handlers: FxHashMap<u64, Handler>,
    /// Entries for the context's queue.
    pub arrivals: Vec<Completion>,
    /// Who is at the other end of each link that has greeted.
    senders: Vec<Option<Sender>>,
    card: Arc<[u8]>,
    largest_reply: usize,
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
            card: Arc::clone(&common.card),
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
            *sender = Sender::from_question(&self.request);
            reply.extend_from_slice(&self.card);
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
