//! The algorithms as futures, which stop wherever they have to wait.

#[path = "algorithms/mod.rs"]
mod algorithms;

use std::future::poll_fn as wait;

pub use algorithms::*;
use maybe_async::must_be_async as schedule;
