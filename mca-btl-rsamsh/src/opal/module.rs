//! Our two `mca_btl_base_module_t`s, their endpoints, and the callbacks that take them.
//!
//! osc/rdma wants one module that reaches every rank, the own included. If that module also outranked
//! sm, it would outrank btl/self, whose sends need no ring. So there are two over the same transport.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use opal_sys::{
    MCA_BTL_ERROR_FLAGS_FATAL, MCA_BTL_EXCLUSIVITY_HIGH, mca_btl_base_endpoint_t,
    mca_btl_base_module_t, opal_proc_t, rsamsh_deliver, rsamsh_selected_module,
};
use shm::{Message, PeerId};

use super::completion::Destination;
use super::process::Proc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Outranks sm, and carries ob1's traffic to other processes.
    Messages,
    /// Has the atomics and reaches the own process too. It sends only where btl/self is not loaded.
    Windows,
}

/// A CUDA build of the same series has a longer struct, and must find zeros in the rest.
#[repr(C)]
struct Padded(mca_btl_base_module_t, [u64; 32]);

static mut MODULES: MaybeUninit<[Padded; 2]> = MaybeUninit::zeroed();

impl Role {
    pub const ALL: [Self; 2] = [Self::Messages, Self::Windows];

    pub fn of(module: *mut mca_btl_base_module_t) -> Self {
        if module == Self::Messages.module() { Self::Messages } else { Self::Windows }
    }

    #[inline(always)]
    pub fn module(self) -> *mut mca_btl_base_module_t {
        (&raw mut MODULES).cast::<Padded>().wrapping_add(self as usize).cast()
    }

    /// Just above, or just below, sm, vader and self.
    pub fn exclusivity(self) -> u32 {
        match self {
            Self::Messages => MCA_BTL_EXCLUSIVITY_HIGH + 1,
            Self::Windows => MCA_BTL_EXCLUSIVITY_HIGH - 1,
        }
    }
}

/// A peer as one module sees it. Open MPI tells modules apart by their endpoint pointers but never
/// looks behind one, so ours are just these numbers.
#[derive(Clone, Copy)]
pub struct Endpoint(usize);

impl Endpoint {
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
    pub fn module(self) -> *mut mca_btl_base_module_t {
        Role::ALL[self.0 & 1].module()
    }
}

impl Destination for Endpoint {
    #[inline(always)]
    fn into_raw(self) -> (*mut mca_btl_base_module_t, *mut mca_btl_base_endpoint_t) {
        (self.module(), self.as_raw())
    }
}

/// Whether another BTL ranks as high as we do, as smcuda does in a job that uses GPUs. ob1 would
/// spread each pair's messages over both.
pub fn has_rival() -> bool {
    // SAFETY: the list of selected modules does not change while processes are added.
    let modules = (0..).map(|index| unsafe { rsamsh_selected_module(index) });
    modules.take_while(|module| !module.is_null()).any(|module| {
        // SAFETY: a selected module is valid.
        module != Role::Messages.module()
            && unsafe { (*module).btl_exclusivity } == Role::Messages.exclusivity()
    })
}

/// Hands a message to the layer that registered its tag. Returns false if none has.
#[inline(always)]
pub fn deliver(Message { from, tag, bytes }: Message<'_>) -> bool {
    let endpoint =
        Endpoint::new(if from == PeerId::OWN { Role::Windows } else { Role::Messages }, from);
    // SAFETY: the bytes are valid for the call, which is as long as Open MPI uses them.
    unsafe {
        rsamsh_deliver(
            endpoint.module(),
            endpoint.as_raw(),
            tag,
            bytes.as_ptr().cast(),
            bytes.len(),
        )
    }
}

type ErrorFunction =
    unsafe extern "C" fn(*mut mca_btl_base_module_t, i32, *mut opal_proc_t, *mut c_char);

/// What ob1 gave to `btl_register_error`.
pub struct ErrorCallback(ErrorFunction);

impl ErrorCallback {
    /// # Safety
    /// `function` must be one that Open MPI registered.
    pub unsafe fn new(function: ErrorFunction) -> Self {
        Self(function)
    }

    pub fn call(&self, culprit: Option<Proc>) {
        let proc = culprit.map_or(ptr::null_mut(), Proc::as_ptr);
        let place = c"the rsamsh BTL".as_ptr().cast_mut();
        // SAFETY: the process may be null, and the string is only read.
        unsafe { self.0(Role::Messages.module(), MCA_BTL_ERROR_FLAGS_FATAL as i32, proc, place) };
    }
}
