//! The engine's channel over other BTLs.
//!
//! A BTL need not keep messages in order, and may give a freed endpoint's address to another peer. So no
//! state lasts from one operation to the next: each message says whose link it is on, and the last part
//! of a put says how many came before it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use am_rdma::engine::{LONGEST_HEAD, NoShortcut, Outlet, Position};
use shm::{PeerId, Refusal, Source};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::opal::route::{Flow, Route};

/// Tells these messages from those of the C emulation, and of any other version.
const MARK: [u8; 3] = *b"rs1";
/// The kind of a reply that says only that a request made no sense.
pub const REFUSAL: u8 = 0xff;
/// How many messages a BTL may hold for one link. btl/tcp would take any number.
const MOST_HELD: usize = 32;
const SMALLEST_CHUNK: usize = 64;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Header {
    mark: [u8; 3],
    pub kind: u8,
    /// The origin's number for the link, in both directions.
    pub link: u32,
    /// For the parts of a put: which one it is on its link, and how many parts have gone before.
    put: u32,
    parts_before: u32,
}

impl Header {
    pub fn take(bytes: &mut Source<'_>) -> Option<Self> {
        bytes.take().filter(|header: &Self| header.mark == MARK)
    }
}

/// How much data one message over `route` can carry, if that is enough.
pub fn chunk(route: Route) -> Option<usize> {
    let room = route.longest_message().checked_sub(size_of::<Header>() + LONGEST_HEAD)?;
    (room >= SMALLEST_CHUNK).then_some(room / SMALLEST_CHUNK * SMALLEST_CHUNK)
}

struct Link {
    route: Route,
    /// For the next message.
    header: Header,
    /// A BTL may call back at any time, so this is never freed.
    flow: &'static Flow,
}

/// The links of an origin, or of a target.
pub struct Links {
    tag: u8,
    links: Vec<Link>,
    ids: HashMap<(Route, Option<u32>), PeerId>,
}

impl Links {
    pub fn new(tag: u32) -> Self {
        Self { tag: tag as u8, links: Vec::new(), ids: HashMap::new() }
    }

    /// The link over `route`. A target gives the origin's `number` for it.
    pub fn find(&mut self, route: Route, number: Option<u32>) -> PeerId {
        *self.ids.entry((route, number)).or_insert_with(|| {
            let id = self.links.len() as u32;
            let header =
                Header { mark: MARK, kind: 0, link: number.unwrap_or(id), put: 0, parts_before: 0 };
            self.links.push(Link { route, header, flow: Box::leak(Box::default()) });
            PeerId(id)
        })
    }

    /// An origin's link with this number.
    pub fn numbered(&self, number: u32) -> Option<PeerId> {
        ((number as usize) < self.links.len()).then_some(PeerId(number))
    }

    /// A link on which a message was lost since this was last asked.
    pub fn take_failed(&self) -> Option<PeerId> {
        let has_failed = |link: &Link| {
            link.flow.has_failed.load(SeqCst) && link.flow.has_failed.swap(false, SeqCst)
        };
        self.links.iter().position(has_failed).map(|at| PeerId(at as u32))
    }
}

impl Outlet for Links {
    type Shortcut = NoShortcut;

    fn try_send(
        &mut self,
        to: PeerId,
        kind: u8,
        head: &[u8],
        body: Source<'_>,
    ) -> Result<(), Refusal> {
        let Link { route, header, flow } = &mut self.links[to.index()];
        if flow.held.load(SeqCst) >= MOST_HELD {
            return Err(Refusal::Full);
        }
        route.send(self.tag, [Header { kind, ..*header }.as_bytes(), head], body, flow)?;
        match Position::of_request(kind) {
            Position::Alone => {}
            Position::Part => header.parts_before += 1,
            Position::Last => (header.put, header.parts_before) = (header.put.wrapping_add(1), 0),
        }
        Ok(())
    }

    fn chunk(&self, to: PeerId) -> Option<usize> {
        chunk(self.links[to.index()].route).or(Some(SMALLEST_CHUNK))
    }

    fn has_room(&mut self, _: PeerId, _: usize, _: usize) -> bool {
        true
    }

    fn flush(&mut self) -> bool {
        false
    }

    fn shortcut(&mut self, _: PeerId) -> Result<&NoShortcut, Refusal> {
        Err(Refusal::Gone)
    }

    fn nudge(&mut self, _: PeerId) {}

    fn forget(&mut self, peer: PeerId) {
        let header = &mut self.links[peer.index()].header;
        (header.put, header.parts_before) = (header.put.wrapping_add(1), 0);
    }
}

/// The puts of which a target has had some parts. Each says where it goes, so only the last, which is
/// answered, has to wait for the others.
#[derive(Default)]
pub struct Puts(HashMap<(PeerId, u32), Put>);

#[derive(Default)]
struct Put {
    parts: u32,
    last: Option<(Header, Vec<u8>)>,
}

impl Puts {
    /// Hands the message to `serve`, now or once it is due.
    pub fn admit(
        &mut self,
        from: PeerId,
        header: Header,
        bytes: Source<'_>,
        mut serve: impl FnMut(u8, Source<'_>),
    ) {
        let (position, key) = (Position::of_request(header.kind), (from, header.put));
        if position == Position::Alone {
            return serve(header.kind, bytes);
        }
        let put = self.0.entry(key).or_default();
        if position == Position::Last && put.parts != header.parts_before {
            let mut copy = Vec::new();
            bytes.append_to(&mut copy);
            put.last = Some((header, copy));
            return;
        }
        serve(header.kind, bytes);
        put.parts = put.parts.wrapping_add(1);
        let last = put.last.take_if(|(last, _)| last.parts_before == put.parts);
        last.iter().for_each(|(last, bytes)| serve(last.kind, bytes.as_slice().into()));
        if last.is_some() || position == Position::Last {
            self.0.remove(&key);
        }
    }
}
