//! Another BTL, as the emulation uses it.

use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use opal_sys::{mca_btl_base_endpoint_t as RawEndpoint, mca_btl_base_module_t as Module, *};
use shm::{Refusal, Sink, Source};

use super::completion::Destination;

/// A BTL and one of its endpoints.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BtlRoute {
    btl: *mut Module,
    endpoint: *mut RawEndpoint,
}

// SAFETY: Open MPI's BTLs may be called from whichever thread is in Open MPI.
unsafe impl Send for BtlRoute {}

/// Leave to let a BTL read a long body after the call that sent it.
#[derive(Clone, Copy)]
pub struct InPlace(());

impl InPlace {
    /// # Safety
    /// Every body of 8 KiB or more that is sent with this must stay readable until its peer has it.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

/// What became of the messages that one side gave its BTLs.
#[derive(Default)]
pub struct SendTracker {
    /// Those that have not left yet.
    pub in_flight: AtomicUsize,
    pub has_failed: AtomicBool,
}

unsafe extern "C" fn sent(
    _: *mut Module,
    _: *mut RawEndpoint,
    descriptor: *mut mca_btl_base_descriptor_t,
    status: c_int,
) {
    // SAFETY: `BtlRoute::send` put a `&'static SendTracker` there.
    let tracker = unsafe { &*(*descriptor).des_cbdata.cast::<SendTracker>() };
    tracker.has_failed.fetch_or(status != OPAL_SUCCESS, SeqCst);
    tracker.in_flight.fetch_sub(1, SeqCst);
}

impl BtlRoute {
    /// # Safety
    /// Both must stay valid while any operation or reply over them is under way.
    pub unsafe fn new(btl: *mut Module, endpoint: *mut RawEndpoint) -> Self {
        Self { btl, endpoint }
    }

    pub fn btl(&self) -> &Module {
        // SAFETY: a module is valid, and is not changed once it is in use.
        unsafe { &*self.btl }
    }

    pub fn btl_name(&self) -> &CStr {
        // SAFETY: a module has a component, whose name is a C string.
        unsafe {
            CStr::from_ptr((*self.btl().btl_component).btl_version.mca_component_name.as_ptr())
        }
    }

    /// The longest message, or 0 if it cannot send.
    pub fn longest_message(&self) -> usize {
        let btl = self.btl();
        if btl.btl_alloc.is_some() && btl.btl_send.is_some() { btl.btl_max_send_size } else { 0 }
    }

    /// Sends two headers and a body as one message.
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
            // SAFETY: the route is valid, and the maker of the `InPlace` vouched for the body.
            descriptor = unsafe {
                rsamsh_prepare(btl, endpoint, head, body.as_ptr().cast(), body.len(), FLAGS)
            };
        }
        if descriptor.is_null() {
            // SAFETY: the route is valid.
            descriptor =
                unsafe { alloc(btl, endpoint, MCA_BTL_NO_ORDER as u8, head + body.len(), FLAGS) };
            copied = body;
        }
        if descriptor.is_null() {
            return Err(Refusal::Full);
        }
        // SAFETY: the descriptor is ours until it is sent, and its first segment has the room that we asked for.
        let mut sink = unsafe {
            (*descriptor).des_cbfunc = Some(sent);
            (*descriptor).des_cbdata = ptr::from_ref(tracker).cast_mut().cast();
            Sink::from_raw((*(*descriptor).des_segments).seg_addr.pval.cast(), head + copied.len())
        };
        [heads[0].into(), heads[1].into(), copied].into_iter().for_each(|part| sink.put(part));
        tracker.in_flight.fetch_add(1, SeqCst);
        // SAFETY: the descriptor came from this route.
        match unsafe { send(btl, endpoint, descriptor, tag) } {
            0.. => Ok(()),
            OPAL_ERR_OUT_OF_RESOURCE | OPAL_ERR_TEMP_OUT_OF_RESOURCE | OPAL_ERR_RESOURCE_BUSY => {
                tracker.in_flight.fetch_sub(1, SeqCst);
                // SAFETY: the BTL did not take it.
                module.btl_free.map(|free| unsafe { free(btl, descriptor) });
                Err(Refusal::Full)
            }
            // btl/tcp may have queued it all the same, so it is not freed.
            _ => Err(Refusal::Gone),
        }
    }
}

impl Destination for BtlRoute {
    fn into_raw(self) -> (*mut Module, *mut RawEndpoint) {
        (self.btl, self.endpoint)
    }
}
