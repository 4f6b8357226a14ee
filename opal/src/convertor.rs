//! The user's data, as `opal/datatype/opal_convertor.h` describes it.

use std::marker::PhantomData;

use opal_sys::{
    CONVERTOR_NO_OP, RSAMSH_CONVERTOR_ON_DEVICE, iovec, opal_convertor_pack, opal_convertor_t,
};
use shm::{Sink, Source};

/// The next `len` bytes of a message.
pub struct Convertor<'a> {
    raw: *mut opal_convertor_t,
    len: usize,
    life: PhantomData<&'a mut opal_convertor_t>,
}

impl<'a> Convertor<'a> {
    /// # Safety
    /// Unless `len` is 0, `raw` must be prepared for sending, have `len` bytes left, and be ours
    /// alone for `'a`.
    #[inline(always)]
    pub unsafe fn new(raw: *mut opal_convertor_t, len: usize) -> Self {
        Self { raw, len, life: PhantomData }
    }

    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes, if they lie in one piece in ordinary memory. This does not move the convertor on.
    #[inline(always)]
    pub fn in_place(&self) -> Option<Source<'a>> {
        if self.len == 0 {
            return Some(Source::EMPTY);
        }
        // SAFETY: the convertor is valid and ours.
        let convertor = unsafe { &*self.raw };
        if convertor.flags & (CONVERTOR_NO_OP | RSAMSH_CONVERTOR_ON_DEVICE) != CONVERTOR_NO_OP {
            return None;
        }
        let next = convertor.pBaseBuf.wrapping_add(convertor.bConverted);
        // SAFETY: a prepared convertor has a datatype, and with these flags its `len` bytes lie here.
        Some(unsafe {
            Source::from_raw(next.wrapping_offset((*convertor.pDesc).true_lb), self.len)
        })
    }

    /// Packs whole elements into `sink`, and returns how many bytes they took.
    pub fn pack(self, sink: Sink<'_>) -> usize {
        let mut packed = self.len.min(sink.len());
        if packed > 0 {
            let mut piece = iovec { iov_base: sink.as_ptr().cast(), iov_len: packed };
            // SAFETY: the convertor is valid, and the one piece lies in the sink.
            let status = unsafe { opal_convertor_pack(self.raw, &mut piece, &mut 1, &mut packed) };
            assert!(status >= 0, "Open MPI packs its own datatypes");
        }
        packed
    }
}
