//! The entry points by which ob1 allocates, sends and frees fragments.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use opal::btl::descriptor::{Descriptor, Flags};
use opal::btl::endpoint::BtlEndpoint;
use opal::convertor::Convertor;
use opal_sys::{
    mca_btl_base_descriptor_t as RawDescriptor, mca_btl_base_endpoint_t as RawEndpoint,
    mca_btl_base_module_t as Module, *,
};
use shm::{MAX_MESSAGE, Source};

use super::state::{BTL, btl, runtime};
use crate::descriptors::DescriptorParams;

/// `btl_sendi`: sends a header and its data at once, with no descriptor. If that fails, it stores a descriptor in
/// `fallback`, unless that is null, for ob1 to send instead.
pub unsafe extern "C" fn sendi(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    convertor: *mut opal_convertor_t,
    header: *mut c_void,
    header_len: usize,
    payload_len: usize,
    _order: u8,
    flags: u32,
    tag: u8,
    fallback: *mut *mut RawDescriptor,
) -> c_int {
    // SAFETY: Open MPI passes `header_len` readable bytes, and a prepared convertor with `payload_len` bytes left that
    // nothing else uses during the call.
    let (header, data) = unsafe {
        (Source::from_raw(header.cast(), header_len), Convertor::new(convertor, payload_len))
    };
    if btl().outgoing.send_short(BtlEndpoint::from_raw(endpoint).peer(), tag, header, &data) {
        return OPAL_SUCCESS;
    }
    // SAFETY: Open MPI passes null or a writable pointer in `fallback`, which `MaybeUninit` allows to be uninitialised.
    send_or_allocate(endpoint, tag, header, data, flags, unsafe {
        fallback.cast::<MaybeUninit<_>>().as_mut()
    })
}

/// The slow path of [`sendi`], kept out of line so that the path of a one-slot message stays short.
#[inline(never)]
fn send_or_allocate(
    endpoint: *mut RawEndpoint,
    tag: u8,
    header: Source<'_>,
    data: Convertor<'_>,
    flags: u32,
    fallback: Option<&mut MaybeUninit<*mut RawDescriptor>>,
) -> c_int {
    let len = header.len() + data.len();
    if len <= MAX_MESSAGE
        && btl().outgoing.send_now(
            &runtime().node,
            BtlEndpoint::from_raw(endpoint).peer(),
            tag,
            header,
            data,
        )
    {
        return OPAL_SUCCESS;
    }
    if let Some(fallback) = fallback {
        fallback.write(alloc(ptr::null_mut(), endpoint, 0, len, flags));
    }
    OPAL_ERR_OUT_OF_RESOURCE
}

/// `btl_alloc`: returns a descriptor with `len` bytes for Open MPI to fill, or null if that is too long.
pub extern "C" fn alloc(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    _order: u8,
    len: usize,
    flags: u32,
) -> *mut RawDescriptor {
    if len > MAX_MESSAGE {
        return ptr::null_mut();
    }
    let params = DescriptorParams {
        to: BtlEndpoint::from_raw(endpoint),
        head: 0,
        len,
        flags: Flags(flags),
        is_later_piece: false,
    };
    btl().outgoing.allocate(&runtime().node, params).map_or(ptr::null_mut(), Descriptor::into_raw)
}

/// `btl_prepare_src`: returns a descriptor with `head` bytes left free for a header, followed by up to `*len` packed
/// bytes. It sets `*len` to how many were packed.
pub unsafe extern "C" fn prepare_src(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    convertor: *mut opal_convertor_t,
    _order: u8,
    head: usize,
    len: *mut usize,
    flags: u32,
) -> *mut RawDescriptor {
    // SAFETY: Open MPI passes a valid `len`, and a prepared convertor with at least `*len` bytes left that nothing else
    // uses during the call.
    let data =
        unsafe { Convertor::new(convertor, len.read().min(MAX_MESSAGE.saturating_sub(head))) };
    let (to, flags, whole) = (BtlEndpoint::from_raw(endpoint), Flags(flags), head + data.len());
    let params =
        DescriptorParams { to, head, len: whole, flags, is_later_piece: !flags.has_priority() };
    btl().outgoing.allocate(&runtime().node, params).map_or(ptr::null_mut(), |mut descriptor| {
        let packed = data.pack(descriptor.sink().slice(head..whole));
        descriptor.truncate(head + packed);
        // SAFETY: Open MPI passes a writable `len`, to learn how much was packed.
        unsafe { len.write(packed) };
        descriptor.into_raw()
    })
}

/// `btl_send`: returns 1 if the fragment has gone and no callback will follow, and otherwise 0.
pub unsafe extern "C" fn send(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    descriptor: *mut RawDescriptor,
    tag: u8,
) -> c_int {
    // SAFETY: Open MPI got the descriptor from `alloc` or `prepare_src`, and leaves it alone until the send has
    // completed.
    let descriptor = unsafe { Descriptor::from_raw(descriptor) };
    btl().outgoing.send(BtlEndpoint::from_raw(endpoint).peer(), tag, descriptor).into()
}

/// `btl_free`: takes a descriptor back. After `btl_finalize` there is no list of spares, so it is freed outright.
pub unsafe extern "C" fn free(_: *mut Module, descriptor: *mut RawDescriptor) -> c_int {
    // SAFETY: Open MPI got the descriptor from `alloc` or `prepare_src`, and gives it up with this call.
    let descriptor = unsafe { Descriptor::from_raw(descriptor) };
    match BTL.get() {
        Some(btl) => btl.outgoing.free(descriptor),
        None => drop(descriptor.into_spare()),
    }
    OPAL_SUCCESS
}
