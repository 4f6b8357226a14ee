//! A number of elements of a datatype, wherever they lie.

use opal_sys::opal_datatype_t;
use shm::{Layout, Run};

use super::flags::{CONTIGUOUS, has_flags, is_dense};
use super::walk::Walk;

#[derive(Clone, Copy)]
pub struct Elements {
    count: usize,
    datatype: *const opal_datatype_t,
}

/// A field of the datatype.
macro_rules! field {
    ($elements:expr, $name:ident) => {
        // SAFETY: it is live, and these do not change once it is committed.
        unsafe { (*$elements.datatype).$name }
    };
}

impl Elements {
    /// # Safety
    /// `datatype` must be committed, and live for as long as this or anything from it is used.
    #[inline(always)]
    pub unsafe fn new(count: usize, datatype: *const opal_datatype_t) -> Self {
        Self { count, datatype }
    }

    /// How many bytes they have.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(self) -> usize {
        self.count.wrapping_mul(field!(self, size))
    }

    /// How far it is from one to the next.
    #[inline(always)]
    pub fn extent(self) -> isize {
        field!(self, ub) - field!(self, lb)
    }

    /// Whether those lie in one piece.
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        // SAFETY: the maker of `self` keeps the datatype live.
        unsafe {
            is_dense(self.datatype)
                || self.len() == 0
                || (self.count == 1 && has_flags(self.datatype, CONTIGUOUS))
        }
    }

    /// The offset of their lowest byte, and how far it is from there past the highest, unless that overflows.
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

    /// The offset of their lowest byte, and a walk if they take one.
    #[inline(always)]
    pub(super) fn walk(self) -> (isize, Option<Box<Walk>>) {
        if self.is_in_place() { (field!(self, true_lb), None) } else { self.start_walk() }
    }

    #[inline(never)]
    fn start_walk(self) -> (isize, Option<Box<Walk>>) {
        let lowest = self.bounds().map_or(0, |(lowest, _)| lowest);
        // SAFETY: the promise to `new`.
        (lowest, Some(unsafe { Walk::new(lowest, self.count, self.datatype) }))
    }

    /// Where their bytes lie, counted from the lowest.
    #[inline(always)]
    pub fn runs(self) -> Runs {
        Runs { passed: 0, walk: self.walk().1 }
    }
}

/// Offsets in order. The default is all bytes from 0 on. It does not know where it ends.
#[derive(Default)]
pub struct Runs {
    pub(super) passed: usize,
    pub(super) walk: Option<Box<Walk>>,
}

impl Runs {
    /// Whether they have no gaps.
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        self.walk.is_none()
    }

    /// Moves past the next run of at most `most` bytes. That many must be left.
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

    /// Moves past the next `len` bytes, and returns where they lie. `visit` gets each run.
    pub fn take(&mut self, len: usize, visit: impl Fn(Run)) -> Layout {
        let mut layout = Layout::default();
        while let left @ 1.. = len - layout.len() {
            let run = self.next(left);
            visit(run);
            layout.push(run).expect("their bounds do not overflow");
        }
        layout
    }
}
