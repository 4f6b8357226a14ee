//! Finds the offsets of the bytes of `count` elements of a datatype. No buffer is involved, so this also serves for the
//! target of a one-sided operation.

use opal_sys::opal_datatype_t;
use shm::{Layout, Run, Sink, Source};

use super::flags::{CONTIGUOUS, has_flags, is_dense};
use super::walk::Walk;

/// A count and a datatype, as an MPI call passes them.
#[derive(Clone, Copy)]
pub struct Elements {
    count: usize,
    datatype: *const opal_datatype_t,
}

/// Reads one field of the datatype of an [`Elements`].
macro_rules! field {
    ($elements:expr, $name:ident) => {
        // SAFETY: the caller of `new` keeps the datatype alive, and its size and bounds are fixed once it is committed.
        unsafe { (*$elements.datatype).$name }
    };
}

impl Elements {
    /// # Safety
    /// `datatype` must be committed, and stay alive while the result, or any [`Runs`] made from it, is used.
    pub unsafe fn new(count: usize, datatype: *const opal_datatype_t) -> Self {
        Self { count, datatype }
    }

    /// Returns how many bytes the elements take when packed.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(self) -> usize {
        self.count.wrapping_mul(field!(self, size))
    }

    /// Returns the datatype's extent: the distance from one element to the next, which may be zero or negative.
    pub fn extent(self) -> isize {
        field!(self, ub) - field!(self, lb)
    }

    /// Whether all the bytes are contiguous and in packed order, so that they need no walk.
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        // SAFETY: the caller of `new` keeps the datatype alive.
        unsafe {
            is_dense(self.datatype)
                || self.len() == 0
                || (self.count == 1 && has_flags(self.datatype, CONTIGUOUS))
        }
    }

    /// Returns the offset and the length of the bytes, if they are [in place](Self::is_in_place).
    #[inline(always)]
    pub fn contiguous(self) -> Option<(isize, usize)> {
        if self.is_in_place() { Some((field!(self, true_lb), self.len())) } else { None }
    }

    /// Returns the offset of the lowest byte from the buffer's address, and the length from there to the end of the
    /// highest byte. Returns `None` if either overflows.
    #[inline(always)]
    pub fn bounds(self) -> Option<(isize, usize)> {
        let start = field!(self, true_lb);
        if self.is_in_place() {
            return Some((start, self.count.checked_mul(field!(self, size))?));
        }
        let last = self.extent().checked_mul(self.count as isize - 1)?;
        let span = last.unsigned_abs().checked_add(field!(self, true_ub).abs_diff(start))?;
        Some((start.checked_add(last.min(0))?, span))
    }

    /// Returns the offset of the lowest byte, and a [`Walk`] unless the bytes are contiguous.
    #[inline(always)]
    pub(super) fn walk(self) -> (isize, Option<Box<Walk>>) {
        if self.is_in_place() { (field!(self, true_lb), None) } else { self.start_walk() }
    }

    #[inline(never)]
    fn start_walk(self) -> (isize, Option<Box<Walk>>) {
        let (lowest, span) = self.bounds().unwrap_or((0, usize::MAX));
        // SAFETY: the caller of `new` keeps the committed datatype alive while anything made from `self` is used.
        (lowest, Some(unsafe { Walk::new(lowest, span, self.count, self.datatype) }))
    }

    /// Returns the offsets of all bytes in packed order, counted from the lowest byte.
    #[inline(always)]
    pub fn runs(self) -> Runs {
        Runs::from(self.walk().1)
    }
}

/// A cursor over the offsets of a buffer's bytes, in packed order. The default is contiguous from offset 0. It does not
/// know the buffer's length, so its user must stop in time.
#[derive(Clone, Default)]
pub struct Runs {
    /// The next offset, if there is no walk.
    passed: usize,
    pub(super) walk: Option<Box<Walk>>,
}

impl From<Option<Box<Walk>>> for Runs {
    fn from(walk: Option<Box<Walk>>) -> Self {
        Self { passed: 0, walk }
    }
}

impl Runs {
    /// Whether the bytes are contiguous.
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.walk.is_none()
    }

    /// Returns the next run, of 1 to `most` bytes, and advances past it. At least `most` bytes must remain.
    #[inline(always)]
    pub fn next(&mut self, most: usize) -> Run {
        match &mut self.walk {
            Some(walk) => walk.next(most),
            None => {
                self.passed += most;
                (self.passed - most..self.passed).into()
            }
        }
    }

    /// Returns how many of the next bytes lie in short blocks that are known not to overlap. A caller that updates
    /// bytes can then [gather](Self::gather) and [scatter](Self::scatter) those, which is quicker than a call for each
    /// block. A byte must remain.
    #[inline(always)]
    pub fn short_disjoint_len(&mut self) -> usize {
        self.walk.as_mut().map_or(0, |walk| walk.short_disjoint_len())
    }

    /// Fills `packed` with the next bytes of `buffer`, which starts at the lowest byte. Panics if `buffer` is too short
    /// for the elements, or too few bytes remain.
    #[inline]
    pub fn gather(&mut self, buffer: Source<'_>, packed: Sink<'_>) {
        let Some(walk) = &mut self.walk else {
            return buffer.gather(self.next(packed.len()), packed);
        };
        walk.assert_fits(buffer.len(), packed.len());
        // SAFETY: `assert_fits` has checked both lengths, and a gather writes only to `packed`, which is a `Sink`.
        unsafe { walk.copy::<true>(buffer.as_ptr().cast_mut(), packed.as_ptr(), packed.len()) }
    }

    /// The reverse of [`Self::gather`]: stores `packed` in the next bytes of `buffer`.
    #[inline]
    pub fn scatter(&mut self, buffer: &mut Sink<'_>, packed: Source<'_>) {
        let Some(walk) = &mut self.walk else {
            return buffer.scatter(self.next(packed.len()), packed);
        };
        walk.assert_fits(buffer.len(), packed.len());
        // SAFETY: `assert_fits` has checked both lengths, and a scatter writes only to `buffer`, which is a `Sink`.
        unsafe { walk.copy::<false>(buffer.as_ptr(), packed.as_ptr().cast_mut(), packed.len()) }
    }

    /// Returns the layout of the next `len` bytes, and advances past them. `visit` is called with each run.
    pub fn take(&mut self, len: usize, visit: impl Fn(Run)) -> Layout {
        let mut layout = Layout::default();
        while let left @ 1.. = len - layout.len() {
            let run = self.next(left);
            visit(run);
            layout.push(run).expect("a datatype's offsets overflow the address space");
        }
        layout
    }
}
