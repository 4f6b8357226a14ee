//! The peers that have been lost, and whether that has been reported.

use std::collections::HashMap;
use std::sync::Mutex;

use config::Diagnosis;
use shm::{PeerId, lock};

/// Why each was lost, until that is reported.
#[derive(Default)]
pub struct Deaths(Mutex<HashMap<PeerId, Option<Diagnosis>>>);

impl Deaths {
    /// Only the first reason counts.
    pub fn note(&self, peer: PeerId, why: Diagnosis) {
        lock(&self.0).entry(peer).or_insert(Some(why));
    }

    /// Why `peer` was lost, for the one caller that is to report it.
    pub fn take_unreported(&self, peer: PeerId) -> Option<Diagnosis> {
        lock(&self.0).get_mut(&peer)?.take()
    }

    pub fn is_reported(&self, peer: PeerId) -> bool {
        matches!(lock(&self.0).get(&peer), Some(None))
    }
}
