//! Receives the offers of other ranks, and keeps each until its receive request is started.
//!
//! A receive for an offer is posted only while a started request lacks its own. That offer must still come, so no
//! receive ever has to be cancelled.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use zerocopy::FromBytes;

use crate::error::{Error, Result};
use crate::route::{Parcel, Route};
use crate::wire::{Identity, OFFER_TAG, Offer};

/// What has come from one rank of one communicator.
#[derive(Default)]
struct FromRank {
    next: Parcel,
    kept: FxHashMap<Identity, Offer>,
}

impl FromRank {
    fn take(&mut self, route: Route, identity: Identity) -> Option<Result<Offer>> {
        loop {
            if let Some(offer) = self.kept.remove(&identity) {
                return Some(Ok(offer));
            }
            let bytes = self.next.receive(route, OFFER_TAG, size_of::<Offer>())?;
            match bytes.and_then(|bytes| Offer::read_from_bytes(bytes).or(Err(Error::Malformed))) {
                Ok(offer) if offer.identity != identity => self.kept.insert(offer.identity, offer),
                outcome => return Some(outcome),
            };
        }
    }
}

/// The offers by the [number](crate::order::Order::next) of their communicator and their rank.
#[derive(Default)]
pub struct Offers(FxHashMap<(u64, usize), FromRank>);

impl Offers {
    /// Returns the offer for `identity` once it has come over `route`, whose communicator has this `number`.
    pub fn take(&mut self, number: u64, route: Route, identity: Identity) -> Option<Result<Offer>> {
        let mut entry = match self.0.entry((number, route.rank())) {
            Entry::Occupied(entry) => entry,
            vacant => vacant.insert_entry(FromRank::default()),
        };
        let offer = entry.get_mut().take(route, identity)?;
        if entry.get().kept.is_empty() && !entry.get().next.is_underway() {
            entry.remove();
        }
        Some(offer)
    }
}
