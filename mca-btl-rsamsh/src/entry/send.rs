//! The entry points for two-sided traffic.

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
    // SAFETY: the header and the convertor have these lengths, and are ours for the call.
    let (header, data) = unsafe {
        (Source::from_raw(header.cast(), header_len), Convertor::new(convertor, payload_len))
    };
    if btl().outgoing.send_short(BtlEndpoint::from_raw(endpoint).peer(), tag, header, &data) {
        return OPAL_SUCCESS;
    }
    // SAFETY: the caller gave null or a place for a descriptor.
    send_or_allocate(endpoint, tag, header, data, flags, unsafe {
        fallback.cast::<MaybeUninit<_>>().as_mut()
    })
}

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

pub unsafe extern "C" fn prepare_src(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    convertor: *mut opal_convertor_t,
    _order: u8,
    head: usize,
    len: *mut usize,
    flags: u32,
) -> *mut RawDescriptor {
    // SAFETY: `len` is the caller's, and the convertor has that many bytes left.
    let data =
        unsafe { Convertor::new(convertor, len.read().min(MAX_MESSAGE.saturating_sub(head))) };
    let (to, flags, whole) = (BtlEndpoint::from_raw(endpoint), Flags(flags), head + data.len());
    let params =
        DescriptorParams { to, head, len: whole, flags, is_later_piece: !flags.has_priority() };
    btl().outgoing.allocate(&runtime().node, params).map_or(ptr::null_mut(), |mut descriptor| {
        let packed = data.pack(descriptor.sink().slice(head..whole));
        descriptor.truncate(head + packed);
        // SAFETY: `len` is the caller's.
        unsafe { len.write(packed) };
        descriptor.into_raw()
    })
}

pub unsafe extern "C" fn send(
    _: *mut Module,
    endpoint: *mut RawEndpoint,
    descriptor: *mut RawDescriptor,
    tag: u8,
) -> c_int {
    // SAFETY: Open MPI hands back one of our descriptors.
    let descriptor = unsafe { Descriptor::from_raw(descriptor) };
    btl().outgoing.send(BtlEndpoint::from_raw(endpoint).peer(), tag, descriptor).into()
}

pub unsafe extern "C" fn free(_: *mut Module, descriptor: *mut RawDescriptor) -> c_int {
    // SAFETY: Open MPI hands back one of our descriptors.
    let descriptor = unsafe { Descriptor::from_raw(descriptor) };
    match BTL.get() {
        Some(btl) => btl.outgoing.free(descriptor),
        None => drop(descriptor.into_spare()),
    }
    OPAL_SUCCESS
}
