//! Send descriptors: the objects in which ob1 builds a fragment. Their ownership passes back and forth between Open MPI
//! and the BTL.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use opal_sys::{
    MCA_BTL_DES_FLAGS_BTL_OWNERSHIP, MCA_BTL_DES_FLAGS_PRIORITY, MCA_BTL_DES_SEND_ALWAYS_CALLBACK,
    MCA_BTL_NO_ORDER, OPAL_SUCCESS, mca_btl_base_descriptor_t, mca_btl_base_segment_t,
    rsamsh_construct_descriptor,
};
use policy::tuning;
use shm::{Buffer, Parcel, PeerId, Region, Sink, Source};

use super::endpoint::BtlEndpoint;
use super::module::Role;

/// The `MCA_BTL_DES_*` bits of a descriptor.
#[derive(Clone, Copy)]
pub struct Flags(pub u32);

impl Flags {
    /// Whether the BTL, and not Open MPI, must free the descriptor once it has been sent.
    pub fn is_ours(self) -> bool {
        self.0 & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP != 0
    }

    /// Whether Open MPI wants the descriptor's callback even if the send completes at once.
    pub fn always_calls_back(self) -> bool {
        self.0 & MCA_BTL_DES_SEND_ALWAYS_CALLBACK != 0
    }

    /// Whether the priority bit is set. ob1 sets it on the first fragment of every message, and not on later pieces.
    pub fn has_priority(self) -> bool {
        self.0 & MCA_BTL_DES_FLAGS_PRIORITY != 0
    }
}

/// A descriptor with the BTL's own fields behind it. `base` comes first, so that Open MPI's pointer can be cast back.
#[repr(C)]
struct Fragment {
    base: mca_btl_base_descriptor_t,
    segment: mca_btl_base_segment_t,
    to: BtlEndpoint,
    tag: u8,
    /// The bulk buffer in `pool` that holds the segment's bytes. Without one, they are in the spare capacity of
    /// `private`.
    buffer: Option<Buffer>,
    /// The shared memory of the bulk buffers. Holding it keeps them mapped even after the lane has closed.
    pool: Region,
    private: Vec<u8>,
}

static_assertions::const_assert_eq!(memoffset::offset_of!(Fragment, base), 0);

/// An idle descriptor. Only a `Spare` can free or replace the private buffer, so the segment of a descriptor in use
/// never dangles.
pub struct Spare(Descriptor);

/// Exclusive access to a descriptor whose segment is valid. Dropping it frees nothing, and leaves the descriptor to
/// Open MPI.
pub struct Descriptor(NonNull<Fragment>);

// SAFETY: only the holder of this handle uses the fragment, and nothing in a fragment is tied to a thread.
unsafe impl Send for Descriptor {}

impl Spare {
    /// Allocates a descriptor that can hold bulk buffers of `pool`.
    pub fn new(pool: Region) -> Self {
        // SAFETY: both are C structs for which zeros are valid.
        let (base, segment) = unsafe { MaybeUninit::zeroed().assume_init() };
        let to = BtlEndpoint::new(Role::Windows, PeerId::OWN);
        let fragment =
            Fragment { base, segment, to, tag: 0, buffer: None, pool, private: Vec::new() };
        let fragment = NonNull::from(Box::leak(Box::new(fragment)));
        // SAFETY: the new `Fragment` is `repr(C)` and starts with `base`, the descriptor that is constructed here.
        unsafe { rsamsh_construct_descriptor(fragment.as_ptr().cast()) };
        Self(Descriptor(fragment))
    }

    /// Sets the descriptor up for a message of `len` bytes, which will be in `buffer`, or else in private memory.
    pub fn ready(
        self,
        to: BtlEndpoint,
        flags: Flags,
        buffer: Option<Buffer>,
        len: usize,
    ) -> Descriptor {
        let mut descriptor = Descriptor(ManuallyDrop::new(self).0.0);
        let segment =
            descriptor.0.as_ptr().wrapping_byte_add(memoffset::offset_of!(Fragment, segment));
        let fragment = descriptor.get_mut();
        if buffer.is_none() && fragment.private.capacity() < len.max(1) {
            fragment.private = Vec::with_capacity(len.max(shm::INLINE));
        }
        let start = match &buffer {
            Some(buffer) => fragment.pool.sink(buffer.offset(), len).as_ptr(),
            None => fragment.private.as_mut_ptr(),
        };
        (fragment.to, fragment.buffer) = (to, buffer);
        (fragment.segment.seg_addr.pval, fragment.segment.seg_len) = (start.cast(), len as u64);
        let base = &mut fragment.base;
        (base.des_segments, base.des_segment_count) = (segment.cast(), 1);
        (base.des_cbfunc, base.des_cbdata) = (None, ptr::null_mut());
        (base.des_flags, base.order) = (flags.0, MCA_BTL_NO_ORDER as u8);
        descriptor
    }

    /// Frees the private buffer if it is longer than `tuning::DESCRIPTOR_BUFFER_KEPT`, so that an idle descriptor holds little memory.
    pub fn shrink(&mut self) {
        let private = &mut self.0.get_mut().private;
        if private.capacity() > tuning::DESCRIPTOR_BUFFER_KEPT {
            *private = Vec::new();
        }
    }
}

/// Frees the descriptor without `OBJ_DESTRUCT`, since Open MPI's destructors for this class do nothing.
impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: `Spare::new` leaked this box, and a `Spare` is the only handle to its fragment.
        drop(unsafe { Box::from_raw(self.0.0.as_ptr()) });
    }
}

impl Descriptor {
    /// # Safety
    /// `raw` must come from [`Self::into_raw`], and Open MPI must not use it while the result exists.
    pub unsafe fn from_raw(raw: *mut mca_btl_base_descriptor_t) -> Self {
        Self(NonNull::new(raw.cast()).expect("Open MPI passed a null descriptor to the BTL"))
    }

    pub fn into_raw(self) -> *mut mca_btl_base_descriptor_t {
        self.0.as_ptr().cast()
    }

    /// Makes the descriptor idle. Also returns its bulk buffer, if that was not sent, for the caller to give back to
    /// the pool.
    pub fn into_spare(mut self) -> (Spare, Option<Buffer>) {
        let buffer = self.get_mut().buffer.take();
        (Spare(self), buffer)
    }

    fn get(&self) -> &Fragment {
        // SAFETY: the fragment lives until its `Spare` is dropped, and Open MPI does not use it while this handle
        // exists (see `from_raw`).
        unsafe { self.0.as_ref() }
    }

    fn get_mut(&mut self) -> &mut Fragment {
        // SAFETY: the fragment lives until its `Spare` is dropped, and this handle, borrowed mutably, is the only
        // access to it.
        unsafe { self.0.as_mut() }
    }

    pub fn peer(&self) -> PeerId {
        self.get().to.peer()
    }

    pub fn flags(&self) -> Flags {
        Flags(self.get().base.des_flags)
    }

    pub fn set_tag(&mut self, tag: u8) {
        self.get_mut().tag = tag;
    }

    pub fn sink(&mut self) -> Sink<'_> {
        let bytes = self.bytes();
        // SAFETY: `Spare::ready` pointed the segment at a bulk or private buffer that this fragment owns, and no Rust
        // reference covers those bytes.
        unsafe { Sink::from_raw(bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// Shortens the message to at most `len` bytes, for a convertor that packed less than was asked for.
    pub fn truncate(&mut self, len: usize) {
        let segment = &mut self.get_mut().segment;
        segment.seg_len = segment.seg_len.min(len as u64);
    }

    /// Returns the descriptor if the BTL must free it. Otherwise it is left to Open MPI, with no callback.
    pub fn if_ours(self) -> Option<Self> {
        self.flags().is_ours().then_some(self)
    }

    /// Runs the callback that tells Open MPI that the message has gone. Returns the descriptor if the BTL must free it;
    /// otherwise the callback may already have freed or resent it.
    pub fn call_back(self) -> Option<Self> {
        let (is_ours, endpoint) = (self.flags().is_ours(), self.get().to);
        if let Some(callback) = self.get().base.des_cbfunc {
            // SAFETY: Open MPI stored this callback in this descriptor, and expects one call, which consuming `self`
            // ensures.
            unsafe {
                callback(endpoint.module(), endpoint.as_raw(), self.0.as_ptr().cast(), OPAL_SUCCESS)
            };
        }
        is_ours.then_some(self)
    }
}

impl Parcel for Descriptor {
    fn tag(&self) -> u8 {
        self.get().tag
    }

    fn bytes(&self) -> Source<'_> {
        let segment = &self.get().segment;
        // SAFETY: `ready` pointed the segment at memory that the fragment keeps, and Open MPI only shortens it.
        unsafe { Source::from_raw(segment.seg_addr.pval.cast(), segment.seg_len as usize) }
    }

    fn buffer(&mut self) -> Option<&mut Option<Buffer>> {
        self.flags().is_ours().then(|| &mut self.get_mut().buffer)
    }
}
