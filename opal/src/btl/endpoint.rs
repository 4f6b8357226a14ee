//! The endpoint pointers that rsamsh's BTL gives Open MPI, one for each peer and module.

use std::ptr;

use opal_sys::{mca_btl_base_endpoint_t, mca_btl_base_module_t};
use shm::PeerId;

use super::completion::Destination;
use super::module::Role;

/// A peer as one of the two modules sees it. Open MPI compares endpoint pointers but never follows one, so an endpoint
/// is just a number: the peer's index plus one, to avoid null, above one bit for the [`Role`].
#[derive(Clone, Copy)]
pub struct BtlEndpoint(usize);

impl BtlEndpoint {
    pub fn new(role: Role, peer: PeerId) -> Self {
        Self((peer.index() + 1) << 1 | role as usize)
    }

    pub fn from_raw(raw: *mut mca_btl_base_endpoint_t) -> Self {
        Self(raw.addr())
    }

    pub fn as_raw(self) -> *mut mca_btl_base_endpoint_t {
        ptr::without_provenance_mut(self.0)
    }

    pub fn peer(self) -> PeerId {
        PeerId(((self.0 >> 1) as u32).wrapping_sub(1))
    }

    pub fn role(self) -> Role {
        Role::ALL[self.0 & 1]
    }

    pub fn module(self) -> *mut mca_btl_base_module_t {
        self.role().module()
    }
}

impl Destination for BtlEndpoint {
    fn into_raw(self) -> (*mut mca_btl_base_module_t, *mut mca_btl_base_endpoint_t) {
        (self.module(), self.as_raw())
    }
}
