//! Tells why a job hangs.
//!
//! A rank that has waited for a second writes what it waits for (`record`) to a file of its own (`file`). A reader takes
//! two looks at the files of a job (`look`), which give a [`Picture`]. From that, `graph` works out who waits for whom,
//! and `report` words it. The reader is the `rsamsh` command, or the job's first rank when it suspects a deadlock.
//!
//! This crate is internal to rsamsh, and its interface may change in any release.

mod file;
mod graph;
mod look;
mod process;
mod ranks;
mod record;
mod report;
mod sentences;
#[cfg(test)]
mod tests;
mod text;

pub use file::{Place, StatusFile, Unreadable};
pub use look::{FIRST_NOTE, Look, NOTE_PERIOD, Picture, Sighting, State};
pub use process::Process;
pub use ranks::Ranks;
pub use record::{Identity, Message, Need, Peer, Scope, Stall, Status, Wait, What};
pub use report::Report;
pub use sentences::{Elapsed, describe_wait};
pub use text::Text;
