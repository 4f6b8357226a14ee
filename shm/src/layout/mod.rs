//! The offsets of everything in the two kinds of shared segment, homes and inboxes. Any change here needs a new
//! [`VERSION`](crate::version::VERSION).

mod home;
mod inbox;
mod shape;
mod units;

use config::Settings;

pub use home::{Home, POLLS, POOLED_RINGS};
pub use inbox::{Inbox, Inboxes, Outbox};
pub use shape::Shape;

/// The sizes in bytes of a node's home, of a segment of inboxes in shared memory, and of an inbox over SCIF. The doctor
/// compares them with the host's limits.
pub fn segment_sizes(settings: &Settings, lanes: usize) -> [usize; 3] {
    let slots = settings.ring_slots;
    let [nearby, across] =
        [Shape::nearby(slots, lanes), Shape::across(slots, lanes, settings.scif_bulk_size)]
            .map(|shape| shape.len().expect("ring_slots or scif_bulk_size is out of range"));
    [Home::len(lanes, slots, settings.bulk_size), nearby, across]
}
