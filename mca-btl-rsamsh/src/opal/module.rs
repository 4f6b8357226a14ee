//! Our `mca_btl_base_module_t`, its endpoints, and the callbacks that take them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use opal_sys::{
    MCA_BTL_ERROR_FLAGS_FATAL, MCA_BTL_EXCLUSIVITY_HIGH, OPAL_SUCCESS, mca_btl_base_endpoint_t,
    mca_btl_base_module_t, mca_btl_base_rdma_completion_fn_t, opal_proc_t, rsamsh_deliver,
    rsamsh_selected_module,
};
use shm::{Message, PeerId};

use super::process::Proc;

/// Just above sm, vader and self.
pub const EXCLUSIVITY: u32 = MCA_BTL_EXCLUSIVITY_HIGH + 1;

/// A CUDA build of the same series has a longer struct, and must find zeros in the rest.
#[repr(C)]
struct Padded(mca_btl_base_module_t, [u64; 32]);

static mut MODULE: MaybeUninit<Padded> = MaybeUninit::zeroed();

#[inline(always)]
pub fn get() -> *mut mca_btl_base_module_t {
    (&raw mut MODULE).cast()
}

/// Open MPI never looks behind an endpoint pointer, so ours is just the peer's number, plus one.
#[inline(always)]
pub fn endpoint(peer: PeerId) -> *mut mca_btl_base_endpoint_t {
    ptr::without_provenance_mut(peer.index() + 1)
}

#[inline(always)]
pub fn peer(endpoint: *mut mca_btl_base_endpoint_t) -> PeerId {
    PeerId((endpoint.addr() as u32).wrapping_sub(1))
}

/// Whether another BTL ranks as high as we do, as smcuda does in a job that uses GPUs. ob1 would
/// spread each pair's messages over both.
pub fn has_rival() -> bool {
    // SAFETY: the list of selected modules does not change while processes are added.
    let modules = (0..).map(|index| unsafe { rsamsh_selected_module(index) });
    modules.take_while(|module| !module.is_null()).any(|module| {
        // SAFETY: a selected module is valid.
        module != get() && unsafe { (*module).btl_exclusivity } == EXCLUSIVITY
    })
}

/// Hands a message to the layer that registered its tag. Returns false if none has.
#[inline(always)]
pub fn deliver(Message { from, tag, bytes }: Message<'_>) -> bool {
    // SAFETY: the bytes are valid for the call, which is as long as Open MPI uses them.
    unsafe { rsamsh_deliver(get(), endpoint(from), tag, bytes.as_ptr().cast(), bytes.len()) }
}

/// Whom to tell that a one-sided operation has completed.
pub struct Completion {
    callback: mca_btl_base_rdma_completion_fn_t,
    peer: PeerId,
    /// The local address, the context and the data, which are only handed back.
    arguments: [*mut c_void; 3],
}

// SAFETY: Open MPI expects its callbacks in whichever thread runs progress.
unsafe impl Send for Completion {}

impl Completion {
    /// # Safety
    /// `callback` must expect one call with these arguments.
    #[inline(always)]
    pub unsafe fn new(
        callback: mca_btl_base_rdma_completion_fn_t,
        endpoint: *mut mca_btl_base_endpoint_t,
        arguments: [*mut c_void; 3],
    ) -> Self {
        Self { callback, peer: peer(endpoint), arguments }
    }

    #[inline(always)]
    pub fn peer(&self) -> PeerId {
        self.peer
    }

    #[inline(always)]
    pub fn call(self) {
        let ([local, context, data], handle) = (self.arguments, ptr::null_mut());
        if let Some(callback) = self.callback {
            // SAFETY: `new` was promised that this call is expected, and it consumes `self`.
            unsafe {
                callback(get(), endpoint(self.peer), local, handle, context, data, OPAL_SUCCESS)
            };
        }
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
        unsafe { self.0(get(), MCA_BTL_ERROR_FLAGS_FATAL as i32, proc, place) };
    }
}
