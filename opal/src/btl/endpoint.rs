//! Our BTL's endpoints.

use std::ptr;

use opal_sys::{mca_btl_base_endpoint_t, mca_btl_base_module_t};
use shm::PeerId;

use super::completion::Destination;
use super::module::Role;

/// A peer as one module sees it. Open MPI tells modules apart by their endpoint pointers but never
/// looks behind one, so ours are just these numbers.
#[derive(Clone, Copy)]
pub struct BtlEndpoint(usize);

impl BtlEndpoint {
    #[inline(always)]
    pub fn new(role: Role, peer: PeerId) -> Self {
        Self((peer.index() + 1) << 1 | role as usize)
    }

    #[inline(always)]
    pub fn from_raw(raw: *mut mca_btl_base_endpoint_t) -> Self {
        Self(raw.addr())
    }

    #[inline(always)]
    pub fn as_raw(self) -> *mut mca_btl_base_endpoint_t {
        ptr::without_provenance_mut(self.0)
    }

    #[inline(always)]
    pub fn peer(self) -> PeerId {
        PeerId(((self.0 >> 1) as u32).wrapping_sub(1))
    }

    #[inline(always)]
    pub fn role(self) -> Role {
        Role::ALL[self.0 & 1]
    }

    #[inline(always)]
    pub fn module(self) -> *mut mca_btl_base_module_t {
        self.role().module()
    }
}

impl Destination for BtlEndpoint {
    #[inline(always)]
    fn into_raw(self) -> (*mut mca_btl_base_module_t, *mut mca_btl_base_endpoint_t) {
        (self.module(), self.as_raw())
    }
}
