//! The [`Outlet`] through which the one-sided engine sends over other BTLs.
//!
//! A BTL may reorder messages, and may reuse a freed endpoint's address for another peer. So no state lasts from one
//! operation to the next: each header names its link, and the last part of a put says how many parts came before it.
//!
//! A send may cost a system call. So after a link's first message since the last flush, its short messages are batched.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use engine::{LONGEST_HEAD, Outlet, Position, is_plain_transfer};
use opal::btl::route::{BtlRoute, InPlace, SendTracker};
use opal_sys::MCA_BTL_BASE_TAG_RDMA_RESP;
use policy::tuning;
use shm::{PeerId, Refusal, Source};
use zerocopy::IntoBytes;

use super::header::Header;

/// How many unsent messages a BTL may hold for one link. Without this limit btl/tcp would queue any number.
const MAX_IN_FLIGHT: usize = 32;
/// A BTL must carry this many bytes of data in a message to be usable. Every chunk is a multiple of it.
const SMALLEST_CHUNK: usize = 64;

/// Returns how many bytes of data one message over `route` can carry, or `None` if that is below [`SMALLEST_CHUNK`].
pub fn chunk(route: BtlRoute) -> Option<usize> {
    // A BTL's limit and the packets below it are powers of two. Leaving 1/128 unused keeps a full message, with the
    // lower layers' headers, from spilling into one more packet.
    let longest = route.longest_message() - route.longest_message() / 128;
    let payload = longest.checked_sub(size_of::<Header>() + LONGEST_HEAD)?;
    (payload >= SMALLEST_CHUNK).then_some(payload / SMALLEST_CHUNK * SMALLEST_CHUNK)
}

/// What one side keeps for sending to one peer over one BTL.
struct EmulatedLink {
    route: BtlRoute,
    in_place: InPlace,
    /// The header for the next message, apart from `kind` and `len`.
    header: Header,
    /// Leaked, since the BTL may run a send's callback after the link is gone.
    tracker: &'static SendTracker,
    /// Whether the link has sent since the last flush, so that further short messages go into `batch`.
    is_in_burst: bool,
    batch: Vec<u8>,
}

impl EmulatedLink {
    /// Sends one BTL message, or fails with `Full` if [`MAX_IN_FLIGHT`] are still unsent.
    fn send(&self, tag: u8, heads: [&[u8]; 2], body: Source<'_>) -> Result<(), Refusal> {
        if self.tracker.in_flight.load(SeqCst) >= MAX_IN_FLIGHT {
            return Err(Refusal::Full);
        }
        self.route.send(tag, heads, body, self.in_place, self.tracker)
    }

    /// Sends the batched messages as one, and returns whether the batch is empty afterwards. A batch for a lost peer is
    /// dropped.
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

/// All links of an origin, or all links of a target. The engine's `PeerId` is an index into `links`.
pub struct Links {
    tag: u8,
    in_place: InPlace,
    links: Vec<EmulatedLink>,
    /// The links whose `is_in_burst` is set, which the next flush must visit.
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

    /// Returns the link over `route`, which is created on first use. A target passes the origin's `number` for the
    /// link, and an origin passes `None`.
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

    /// Returns the origin's link that a reply names by `number`, or `None` if there is no such link.
    pub fn numbered(&self, number: u32) -> Option<PeerId> {
        ((number as usize) < self.links.len()).then_some(PeerId(number))
    }

    /// Returns a link on which a message has been lost, and clears its flag.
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
        // Only puts, gets and replies are batched. An atomic may be a signal to its target, after which the origin may
        // not run progress, and so not flush, for a long time.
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
