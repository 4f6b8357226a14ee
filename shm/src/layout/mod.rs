//! Where things lie in a home and in an inbox. Change [`VERSION`] with anything that two processes
//! share: this folder, the handshake, the records, and the messages that the layers above send.

mod home;
mod inbox;

use config::Settings;

pub use home::{Home, POOLED_RINGS};
pub use inbox::{Inbox, Inboxes, Outbox, Shape};

use crate::os::cache::LINE;
use crate::os::region::{Region, Words};

pub const VERSION: u32 = 8;

const PAGE: usize = 4096;
const WORD: usize = size_of::<u64>();
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
const APART: usize = 128;
/// The most slots of a ring that a pair in shared memory always has.
const SHORT_RING: usize = 4;

/// The bytes of a node's home, of a segment of inboxes in shared memory, and of an inbox over SCIF.
pub fn segment_sizes(settings: &Settings, lanes: usize) -> [usize; 3] {
    let slots = settings.ring_slots;
    let [nearby, across] =
        [Shape::nearby(slots, lanes), Shape::across(slots, lanes, settings.scif_bulk_size)]
            .map(|shape| shape.len().expect("the settings are in range"));
    [Home::len(lanes, slots, settings.bulk_size), nearby, across]
}

fn line(region: &Region, at: usize) -> Words {
    region.part(at, LINE).into_words()
}
