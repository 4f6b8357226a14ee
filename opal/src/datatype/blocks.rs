//! Blocks of one size at even distances, and the loops that copy them.

use std::mem::MaybeUninit;
use std::ptr;

#[derive(Clone, Copy)]
pub struct Blocks {
    pub start: *mut u8,
    pub size: usize,
    pub stride: isize,
    pub count: usize,
}

impl Blocks {
    /// # Safety
    /// The blocks must be readable, and `packed` writable for as many bytes.
    #[inline(always)]
    pub unsafe fn gather(self, packed: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.copy(|block, at| (block, packed.wrapping_add(at))) }
    }

    /// # Safety
    /// The blocks must be writable, and `packed` readable for as many bytes.
    #[inline(always)]
    pub unsafe fn scatter(self, packed: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.copy(|block, at| (packed.wrapping_add(at), block)) }
    }

    /// `ends` gives the source and the destination for a block and its offset among the packed bytes.
    ///
    /// # Safety
    /// Those must be valid for a block.
    #[inline(always)]
    unsafe fn copy(self, ends: impl Fn(*mut u8, usize) -> (*mut u8, *mut u8)) {
        let places = |size| {
            let block = move |at| self.start.wrapping_offset(at as isize * self.stride);
            (0..self.count).map(move |at| ends(block(at), at * size))
        };
        // A size that the compiler knows takes one or two moves, and any other a call.
        macro_rules! by_size {
            ($($size:literal)*) => {
                match self.size {
                    $($size => places($size).for_each(|(from, to)| {
                        type Block = MaybeUninit<[u8; $size]>;
                        to.cast::<Block>().write(from.cast::<Block>().read())
                    }),)*
                    size => places(size).for_each(|(from, to)| ptr::copy(from, to, size)),
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe { by_size!(1 2 4 8 12 16 24 32 40 48 64) }
    }
}
