//! Holds back the last part of a put until the other parts have come, since a BTL may reorder messages.

use std::collections::HashMap;

use engine::Position;
use shm::{PeerId, Source};

use super::header::Header;

/// The puts of which a target has received some parts, by link and sequence number. Each part carries its own address,
/// so only the last part, which triggers the reply, must wait for the others.
#[derive(Default)]
pub struct Puts(HashMap<(PeerId, u32), Put>);

#[derive(Default)]
struct Put {
    /// How many parts have been served.
    parts: u32,
    /// A copy of the last part, if it overtook others.
    last: Option<(Header, Vec<u8>)>,
}

impl Puts {
    /// Passes a request's kind and bytes to `serve`. The last part of a put is held back until all earlier parts have
    /// been served.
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
