//! Reads the program's send data through the convertor that ob1 hands to a BTL (`opal/datatype/opal_convertor.h`).

use std::marker::PhantomData;

use opal_sys::{
    CONVERTOR_NO_OP, RSAMSH_CONVERTOR_ON_DEVICE, iovec, opal_convertor_pack, opal_convertor_t,
};
use shm::{Sink, Source};

/// The next `len` bytes of the message that an `opal_convertor_t` describes.
pub struct Convertor<'a> {
    raw: *mut opal_convertor_t,
    len: usize,
    life: PhantomData<&'a mut opal_convertor_t>,
}

impl<'a> Convertor<'a> {
    /// # Safety
    /// Unless `len` is 0, `raw` must be prepared for sending and have `len` bytes left, and nothing else may use it
    /// during `'a`.
    pub unsafe fn new(raw: *mut opal_convertor_t, len: usize) -> Self {
        Self { raw, len, life: PhantomData }
    }

    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns the bytes where they lie, if they are contiguous and in host memory. The convertor does not advance.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Source<'a>> {
        if self.len == 0 {
            return Some(Source::EMPTY);
        }
        // SAFETY: `len` is not 0, so the caller of `new` guaranteed a valid convertor that nothing else uses.
        let convertor = unsafe { &*self.raw };
        if convertor.flags & (CONVERTOR_NO_OP | RSAMSH_CONVERTOR_ON_DEVICE) != CONVERTOR_NO_OP {
            return None;
        }
        let next = convertor.pBaseBuf.wrapping_add(convertor.bConverted);
        // SAFETY: a prepared convertor has a datatype, and `CONVERTOR_NO_OP` means that its remaining bytes are
        // contiguous from this address.
        Some(unsafe {
            Source::from_raw(next.wrapping_offset((*convertor.pDesc).true_lb), self.len)
        })
    }

    /// Packs into `sink`, and returns how many bytes were packed. That may be fewer than fit, since Open MPI does not
    /// split a basic element.
    pub fn pack(self, sink: Sink<'_>) -> usize {
        let mut packed = self.len.min(sink.len());
        if packed > 0 {
            let mut piece = iovec { iov_base: sink.as_ptr().cast(), iov_len: packed };
            // SAFETY: `len` is not 0, so the caller of `new` guaranteed a valid convertor. `piece` lies within `sink`.
            let status = unsafe { opal_convertor_pack(self.raw, &mut piece, &mut 1, &mut packed) };
            assert!(status >= 0, "Open MPI failed to pack a send buffer");
        }
        packed
    }
}
