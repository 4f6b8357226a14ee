//! Sends the emulation's messages through another BTL, such as btl/tcp.

use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use opal_sys::{mca_btl_base_endpoint_t as RawEndpoint, mca_btl_base_module_t as Module, *};
use shm::{Refusal, Sink, Source};

use super::completion::Destination;

/// The way to one peer: a BTL module and its endpoint for that peer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BtlRoute {
    btl: *mut Module,
    endpoint: *mut RawEndpoint,
}

// SAFETY: Open MPI lets any thread that is inside an MPI call use a BTL's module and endpoints.
unsafe impl Send for BtlRoute {}

/// Proof that a BTL may read a long message body after [`BtlRoute::send`] has returned, which saves a copy.
#[derive(Clone, Copy)]
pub struct InPlace(());

impl InPlace {
    /// # Safety
    /// Every body that is sent with this token, and for which [`policy::is_sent_in_place`] holds, must stay readable
    /// until the peer has received it.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

/// The state of one link's sends, which the BTL's callbacks update.
#[derive(Default)]
pub struct SendTracker {
    /// How many messages the BTL has accepted and not yet reported as sent.
    pub in_flight: AtomicUsize,
    /// Set when a message is lost. Progress clears it and fails the link's operations.
    pub has_failed: AtomicBool,
}

/// The BTL's callback for each descriptor of [`BtlRoute::send`].
unsafe extern "C" fn sent(
    _: *mut Module,
    _: *mut RawEndpoint,
    descriptor: *mut mca_btl_base_descriptor_t,
    status: c_int,
) {
    // SAFETY: the BTL keeps the descriptor valid during its callback, and `BtlRoute::send` stored a
    // `&'static SendTracker` in `des_cbdata`.
    let tracker = unsafe { &*(*descriptor).des_cbdata.cast::<SendTracker>() };
    tracker.has_failed.fetch_or(status != OPAL_SUCCESS, SeqCst);
    tracker.in_flight.fetch_sub(1, SeqCst);
}

impl BtlRoute {
    /// # Safety
    /// `btl` and its `endpoint` must stay valid while any operation or reply that uses them is under way.
    pub unsafe fn new(btl: *mut Module, endpoint: *mut RawEndpoint) -> Self {
        Self { btl, endpoint }
    }

    pub fn btl(&self) -> &Module {
        // SAFETY: the caller of `new` keeps the module valid, and Open MPI does not change a module that is in use.
        unsafe { &*self.btl }
    }

    pub fn btl_name(&self) -> &CStr {
        // SAFETY: every module points to its static component, whose name ends with a NUL.
        unsafe {
            CStr::from_ptr((*self.btl().btl_component).btl_version.mca_component_name.as_ptr())
        }
    }

    /// Returns the most bytes that the BTL sends as one message, or 0 if it cannot send at all.
    pub fn longest_message(&self) -> usize {
        let btl = self.btl();
        if btl.btl_alloc.is_some() && btl.btl_send.is_some() { btl.btl_max_send_size } else { 0 }
    }

    /// Sends both `heads` and then `body` as one message, and counts it in `tracker`. Fails with `Full` if a retry may
    /// succeed, and with `Gone` otherwise.
    pub fn send(
        self,
        tag: u8,
        heads: [&[u8]; 2],
        body: Source<'_>,
        _: InPlace,
        tracker: &'static SendTracker,
    ) -> Result<(), Refusal> {
        const FLAGS: u32 = MCA_BTL_DES_FLAGS_PRIORITY
            | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP
            | MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
        let (Self { btl, endpoint }, module, head) =
            (self, self.btl(), heads[0].len() + heads[1].len());
        let (alloc, send) = module.btl_alloc.zip(module.btl_send).ok_or(Refusal::Gone)?;
        let (mut descriptor, mut copied) = (ptr::null_mut(), Source::EMPTY);
        if policy::is_sent_in_place(body.len()) && module.btl_prepare_src.is_some() {
            // SAFETY: the caller of `new` keeps the module and endpoint valid, and the maker of the `InPlace` keeps
            // `body` readable until it is received.
            descriptor = unsafe {
                rsamsh_prepare(btl, endpoint, head, body.as_ptr().cast(), body.len(), FLAGS)
            };
        }
        if descriptor.is_null() {
            // SAFETY: `alloc` is this module's function, and the caller of `new` keeps the module and endpoint valid.
            descriptor =
                unsafe { alloc(btl, endpoint, MCA_BTL_NO_ORDER as u8, head + body.len(), FLAGS) };
            copied = body;
        }
        if descriptor.is_null() {
            return Err(Refusal::Full);
        }
        // SAFETY: nobody else has the descriptor until it is sent, and the BTL made its first segment at least
        // `head + copied.len()` bytes long.
        let mut sink = unsafe {
            (*descriptor).des_cbfunc = Some(sent);
            (*descriptor).des_cbdata = ptr::from_ref(tracker).cast_mut().cast();
            Sink::from_raw((*(*descriptor).des_segments).seg_addr.pval.cast(), head + copied.len())
        };
        [heads[0].into(), heads[1].into(), copied].into_iter().for_each(|part| sink.put(part));
        tracker.in_flight.fetch_add(1, SeqCst);
        // SAFETY: this module allocated the descriptor for this endpoint, and its segment has been filled.
        match unsafe { send(btl, endpoint, descriptor, tag) } {
            0.. => Ok(()),
            OPAL_ERR_OUT_OF_RESOURCE | OPAL_ERR_TEMP_OUT_OF_RESOURCE | OPAL_ERR_RESOURCE_BUSY => {
                tracker.in_flight.fetch_sub(1, SeqCst);
                // SAFETY: the BTL refused the descriptor, so this function still owns it and may free it.
                module.btl_free.map(|free| unsafe { free(btl, descriptor) });
                Err(Refusal::Full)
            }
            // After any other error btl/tcp may still have queued the descriptor, so it is not freed.
            _ => Err(Refusal::Gone),
        }
    }
}

impl Destination for BtlRoute {
    fn into_raw(self) -> (*mut Module, *mut RawEndpoint) {
        (self.btl, self.endpoint)
    }
}
