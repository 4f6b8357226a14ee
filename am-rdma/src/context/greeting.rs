//! The greeting, which is the first message over every link. It names its [`Sender`], and the reply is the
//! [`ContextList`] of the endpoint that was greeted. Both start with the protocol's version.

use std::sync::Arc;

use crate::address::VERSION;
use crate::{Address, Error};

/// The context from which a message or an arrival came.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sender {
    /// The address of its endpoint. [`AddressVector::peer_of`](crate::AddressVector::peer_of) turns that into a peer.
    pub address: Address,
    /// The context's number in that endpoint.
    pub context: usize,
}

/// Removes the first `N` of `bytes` and returns them, or `None` if there are fewer.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl Sender {
    pub(super) fn to_greeting(&self) -> Vec<u8> {
        [&VERSION.to_le_bytes(), &(self.context as u32).to_le_bytes(), self.address.as_ref()]
            .concat()
    }

    /// Decodes a greeting, or returns `None` if it is damaged or of another version. Its sender still gets our
    /// [`ContextList`], and learns our version from that.
    pub(super) fn from_greeting(mut bytes: &[u8]) -> Option<Self> {
        take(&mut bytes).filter(|version| *version == VERSION.to_le_bytes())?;
        let context = u32::from_le_bytes(take(&mut bytes)?) as usize;
        Some(Self { address: Address::from_bytes(bytes).ok()?, context })
    }
}

/// The reply to a greeting: which endpoint has answered, and how to reach each of its contexts.
pub struct ContextList {
    /// The id in the endpoint's address, by which the greeter checks that it has reached the right one.
    pub id: u64,
    /// The address of each context's channel.
    pub routes: Vec<Vec<u8>>,
}

impl ContextList {
    pub const MOST_CONTEXTS: usize = 256;

    /// Encodes the list, or fails if it would be longer than the `most` bytes that one message holds.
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
