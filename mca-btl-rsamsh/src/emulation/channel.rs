//! The engine's channel over other BTLs.
//!
//! A BTL need not keep messages in order, and may give a freed endpoint's address to another peer. So no
//! state lasts from one operation to the next: each message says whose link it is on, and the last part
//! of a put says how many came before it.
//!
//! A send may cost a system call, so the short messages of a burst go together, after its first.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use engine::{LONGEST_HEAD, Outlet, Position, is_plain_transfer};
use opal::btl::route::{BtlRoute, InPlace, SendTracker};
use opal_sys::MCA_BTL_BASE_TAG_RDMA_RESP;
use policy::tuning;
use shm::{PeerId, Refusal, Source};
use zerocopy::IntoBytes;

use super::header::Header;

/// How many messages a BTL may hold for one link. btl/tcp would take any number.
const MAX_IN_FLIGHT: usize = 32;
const SMALLEST_CHUNK: usize = 64;

/// How much data one message over `route` can carry, if that is enough.
pub fn chunk(route: BtlRoute) -> Option<usize> {
    // Limits are powers of two, and so are the packets below. Filling one to the brim spills into another.
    let longest = route.longest_message() - route.longest_message() / 128;
    let payload = longest.checked_sub(size_of::<Header>() + LONGEST_HEAD)?;
    (payload >= SMALLEST_CHUNK).then_some(payload / SMALLEST_CHUNK * SMALLEST_CHUNK)
}

struct EmulatedLink {
    route: BtlRoute,
    in_place: InPlace,
    /// For the next message.
    header: Header,
    /// A BTL may call back at any time, so this is never freed.
    tracker: &'static SendTracker,
    /// It has been used since the last flush.
    is_in_burst: bool,
    batch: Vec<u8>,
}

impl EmulatedLink {
    fn send(&self, tag: u8, heads: [&[u8]; 2], body: Source<'_>) -> Result<(), Refusal> {
        if self.tracker.in_flight.load(SeqCst) >= MAX_IN_FLIGHT {
            return Err(Refusal::Full);
        }
        self.route.send(tag, heads, body, self.in_place, self.tracker)
    }

    /// Returns whether the batch is empty now.
    fn send_batch(&mut self, tag: u8) -> bool {
        let outcome = if self.batch.is_empty() {
            Ok(())
        } else {
            self.send(tag, [&self.batch, &[]], Source::EMPTY)
        };
        if outcome == Err(Refusal::Gone) {
            self.tracker.has_failed.store(true, SeqCst);
        }
        if outcome != Err(Refusal::Full) {
            self.batch.clear();
        }
        self.batch.is_empty()
    }
}

/// The links of an origin, or of a target.
pub struct Links {
    tag: u8,
    in_place: InPlace,
    links: Vec<EmulatedLink>,
    /// The links that are in a burst.
    bursting: Vec<PeerId>,
    ids: HashMap<(BtlRoute, Option<u32>), PeerId>,
}

impl Links {
    pub fn new(tag: u32, in_place: InPlace) -> Self {
        Self {
            tag: tag as u8,
            in_place,
            links: Vec::new(),
            bursting: Vec::new(),
            ids: HashMap::new(),
        }
    }

    /// The link over `route`. A target gives the origin's `number` for it.
    pub fn find(&mut self, route: BtlRoute, number: Option<u32>) -> PeerId {
        *self.ids.entry((route, number)).or_insert_with(|| {
            let id = self.links.len() as u32;
            let header = Header::first(number.unwrap_or(id));
            let tracker = Box::leak(Box::default());
            self.links.push(EmulatedLink {
                route,
                in_place: self.in_place,
                header,
                tracker,
                is_in_burst: false,
                batch: Vec::new(),
            });
            PeerId(id)
        })
    }

    /// An origin's link with this number.
    pub fn numbered(&self, number: u32) -> Option<PeerId> {
        ((number as usize) < self.links.len()).then_some(PeerId(number))
    }

    /// A link on which a message was lost since this was last asked.
    pub fn take_failed(&self) -> Option<PeerId> {
        let has_failed = |link: &EmulatedLink| {
            link.tracker.has_failed.load(SeqCst) && link.tracker.has_failed.swap(false, SeqCst)
        };
        self.links.iter().position(has_failed).map(|at| PeerId(at as u32))
    }
}

impl Outlet for Links {
    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        let (link, len) = (&mut self.links[to.index()], head.len() + body.len());
        let header = Header { kind, len: len as u32, ..link.header };
        // An atomic may be a signal, after which its origin makes no progress for a long time.
        let may_wait = is_plain_transfer(kind) || u32::from(self.tag) == MCA_BTL_BASE_TAG_RDMA_RESP;
        if link.is_in_burst && may_wait && len <= tuning::EMULATED_BATCHED_MAX {
            let limit = tuning::EMULATED_BATCH_MAX.min(link.route.longest_message());
            if link.batch.len() + size_of::<Header>() + len > limit && !link.send_batch(self.tag) {
                return Err(Refusal::Full);
            }
            [header.as_bytes().into(), head.into(), body]
                .into_iter()
                .for_each(|part| part.append_to(&mut link.batch));
        } else {
            link.send(self.tag, [header.as_bytes(), head], body)?;
        }
        if !std::mem::replace(&mut link.is_in_burst, true) {
            self.bursting.push(to);
        }
        let header = &mut link.header;
        match Position::of_request(kind) {
            Position::Alone => {}
            Position::Part => header.parts_before += 1,
            Position::Last => header.start_next_put(),
        }
        Ok(())
    }

    fn chunk(&self, to: PeerId) -> Option<usize> {
        chunk(self.links[to.index()].route).or(Some(SMALLEST_CHUNK))
    }

    fn flush(&mut self) -> bool {
        self.bursting.retain(|to| {
            let link = &mut self.links[to.index()];
            link.is_in_burst = !link.send_batch(self.tag);
            link.is_in_burst
        });
        !self.bursting.is_empty()
    }

    fn forget(&mut self, peer: PeerId) {
        let EmulatedLink { header, batch, .. } = &mut self.links[peer.index()];
        batch.clear();
        header.start_next_put();
    }
}
