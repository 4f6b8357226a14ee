//! The state that all contexts of one endpoint share.

use std::sync::Arc;

use crate::region::Regions;
use crate::{Address, AddressVector};

/// What each new context gets from its endpoint.
#[derive(Clone)]
pub(crate) struct Common {
    pub address: Address,
    /// The encoded `ContextList`, which is the reply to every greeting.
    pub context_list: Arc<[u8]>,
    pub regions: Arc<Regions>,
    pub vector: AddressVector,
    pub queue_size: usize,
    /// The endpoint's `Directory`, if it has one. Contexts only hold it, so that its thread runs until the last has
    /// gone.
    pub directory: Option<Arc<dyn Send + Sync>>,
}
