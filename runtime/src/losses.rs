//! The record of lost peers, by which each loss is reported once, however many threads notice it.

use std::collections::HashMap;
use std::sync::Mutex;

use config::Diagnosis;
use shm::{PeerId, lock};

/// For each lost peer, the reason until it has been reported, and `None` afterwards.
#[derive(Default)]
pub struct Losses(Mutex<HashMap<PeerId, Option<Diagnosis>>>);

impl Losses {
    /// Records why `peer` was lost. Only the first reason is kept, since later ones are usually its effects.
    pub fn note(&self, peer: PeerId, why: Diagnosis) {
        lock(&self.0).entry(peer).or_insert(Some(why));
    }

    /// Takes the reason why `peer` was lost, so that only one caller gets it and reports it.
    pub fn take_unreported(&self, peer: PeerId) -> Option<Diagnosis> {
        lock(&self.0).get_mut(&peer)?.take()
    }

    pub fn peers(&self) -> Vec<PeerId> {
        lock(&self.0).keys().copied().collect()
    }

    pub fn is_reported(&self, peer: PeerId) -> bool {
        matches!(lock(&self.0).get(&peer), Some(None))
    }
}
