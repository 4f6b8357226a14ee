//! The versioned query that is the first message over every link. The question says who asks, and the
//! answer, a card, lists the contexts of the endpoint that was asked. Both start with their version.

use std::sync::Arc;

use crate::address::VERSION;
use crate::{Address, Error};

/// The context from which a message or an arrival came.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sender {
    /// Its endpoint. [`AddressVector::peer_of`](crate::AddressVector::peer_of) gives the peer for that.
    pub address: Address,
    /// Its number there.
    pub context: usize,
}

/// Takes `N` bytes off the front.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl Sender {
    pub(super) fn to_question(&self) -> Vec<u8> {
        [&VERSION.to_le_bytes(), &(self.context as u32).to_le_bytes(), self.address.as_ref()]
            .concat()
    }

    /// `None` for a question of another version. It gets our card all the same, and learns ours from it.
    pub(super) fn from_question(mut bytes: &[u8]) -> Option<Self> {
        take(&mut bytes).filter(|version| *version == VERSION.to_le_bytes())?;
        let context = u32::from_le_bytes(take(&mut bytes)?) as usize;
        Some(Self { address: Address::from_bytes(bytes).ok()?, context })
    }
}

pub struct Card {
    /// The number in the endpoint's address.
    pub id: u64,
    /// The address of each context's channel.
    pub routes: Vec<Vec<u8>>,
}

impl Card {
    pub const MOST_CONTEXTS: usize = 256;

    pub fn to_bytes(&self, most: usize) -> Result<Arc<[u8]>, Error> {
        let mut bytes = [&VERSION.to_le_bytes()[..], &self.id.to_le_bytes()].concat();
        for route in &self.routes {
            bytes.extend((route.len() as u16).to_le_bytes().iter().chain(route));
        }
        let too_many =
            || Error::Invalid("one message cannot hold the addresses of that many contexts".into());
        (bytes.len() <= most).then(|| bytes.into()).ok_or_else(too_many)
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self, Error> {
        let damaged = || Error::Unreachable("its answer is damaged".into());
        match take(&mut bytes).map(u32::from_le_bytes).ok_or_else(damaged)? {
            VERSION => {}
            other => return Err(Error::Version(other)),
        }
        let (id, mut routes) =
            (take(&mut bytes).map(u64::from_le_bytes).ok_or_else(damaged)?, Vec::new());
        while let Some(len) = take(&mut bytes).map(u16::from_le_bytes) {
            routes.push(bytes.split_off(..usize::from(len)).ok_or_else(damaged)?.to_vec());
        }
        Ok(Self { id, routes })
    }
}
