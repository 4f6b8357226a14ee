//! Send descriptors, which pass back and forth between Open MPI and us.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use opal_sys::{
    MCA_BTL_DES_FLAGS_BTL_OWNERSHIP, MCA_BTL_DES_FLAGS_PRIORITY, MCA_BTL_DES_SEND_ALWAYS_CALLBACK,
    MCA_BTL_NO_ORDER, OPAL_SUCCESS, mca_btl_base_descriptor_t, mca_btl_base_segment_t,
    rsamsh_construct_descriptor,
};
use shm::{Buffer, Parcel, PeerId, Region, Sink, Source};

use super::endpoint::BtlEndpoint;
use super::module::Role;

/// The private buffer that a descriptor may keep however many spares there are.
const SMALL_BUFFER: usize = 256;

#[derive(Clone, Copy)]
pub struct Flags(pub u32);

impl Flags {
    /// Whether the descriptor is ours to free once it has been sent.
    pub fn is_ours(self) -> bool {
        self.0 & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP != 0
    }

    pub fn always_calls_back(self) -> bool {
        self.0 & MCA_BTL_DES_SEND_ALWAYS_CALLBACK != 0
    }

    /// ob1 sets this on the first fragment of every message.
    pub fn has_priority(self) -> bool {
        self.0 & MCA_BTL_DES_FLAGS_PRIORITY != 0
    }
}

#[repr(C)]
struct Fragment {
    base: mca_btl_base_descriptor_t,
    segment: mca_btl_base_segment_t,
    to: BtlEndpoint,
    tag: u8,
    /// Where the segment lies in `pool`, unless that is in the spare capacity of `private`.
    buffer: Option<Buffer>,
    /// Keeps the bulk buffers mapped, whatever becomes of the lane.
    pool: Region,
    private: Vec<u8>,
}

static_assertions::const_assert_eq!(memoffset::offset_of!(Fragment, base), 0);

/// A descriptor with no message. Only this can give up or replace the memory that a segment points to.
pub struct Spare(Descriptor);

/// The right to use a descriptor, whose segment is valid. Dropping this leaves the descriptor to Open MPI.
pub struct Descriptor(NonNull<Fragment>);

// SAFETY: a descriptor belongs to whoever holds this, in any thread.
unsafe impl Send for Descriptor {}

impl Spare {
    /// One that can hold the bulk buffers of `pool`.
    pub fn new(pool: Region) -> Self {
        // SAFETY: both are C structs for which zeros are valid.
        let (base, segment) = unsafe { MaybeUninit::zeroed().assume_init() };
        let to = BtlEndpoint::new(Role::Windows, PeerId::OWN);
        let fragment =
            Fragment { base, segment, to, tag: 0, buffer: None, pool, private: Vec::new() };
        let fragment = NonNull::from(Box::leak(Box::new(fragment)));
        // SAFETY: the fragment starts with room for a descriptor.
        unsafe { rsamsh_construct_descriptor(fragment.as_ptr().cast()) };
        Self(Descriptor(fragment))
    }

    /// Readies the descriptor for a message of `len` bytes, in `buffer` or else in its own memory.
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

    /// Frees its private buffer, unless that is small.
    pub fn shrink(&mut self) {
        let private = &mut self.0.get_mut().private;
        if private.capacity() > SMALL_BUFFER {
            *private = Vec::new();
        }
    }
}

/// Open MPI's destructors for this class do nothing, so none is run.
impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box, and this is the only handle.
        drop(unsafe { Box::from_raw(self.0.0.as_ptr()) });
    }
}

impl Descriptor {
    /// # Safety
    /// `raw` must have come from [`Self::into_raw`], and Open MPI must now leave it alone.
    pub unsafe fn from_raw(raw: *mut mca_btl_base_descriptor_t) -> Self {
        Self(NonNull::new(raw.cast()).expect("Open MPI passes a descriptor"))
    }

    pub fn into_raw(self) -> *mut mca_btl_base_descriptor_t {
        self.0.as_ptr().cast()
    }

    /// Also returns the bulk buffer, unless that has been sent.
    pub fn into_spare(mut self) -> (Spare, Option<Buffer>) {
        let buffer = self.get_mut().buffer.take();
        (Spare(self), buffer)
    }

    fn get(&self) -> &Fragment {
        // SAFETY: nobody else uses the fragment while this handle exists.
        unsafe { self.0.as_ref() }
    }

    fn get_mut(&mut self) -> &mut Fragment {
        // SAFETY: nobody else uses the fragment while this handle exists.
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
        // SAFETY: the segment is writable, and no reference covers it.
        unsafe { Sink::from_raw(bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    pub fn truncate(&mut self, len: usize) {
        let segment = &mut self.get_mut().segment;
        segment.seg_len = segment.seg_len.min(len as u64);
    }

    /// Keeps the descriptor if it is ours to free.
    pub fn if_ours(self) -> Option<Self> {
        self.flags().is_ours().then_some(self)
    }

    /// Tells Open MPI that the message has gone. Returns the descriptor if it is ours to free;
    /// otherwise the callback may have freed or sent it again.
    pub fn call_back(self) -> Option<Self> {
        let (is_ours, endpoint) = (self.flags().is_ours(), self.get().to);
        if let Some(callback) = self.get().base.des_cbfunc {
            // SAFETY: Open MPI set this callback for this descriptor.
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
