//! The arithmetic of a reduction on packed elements: a kernel of rsamsh's if there is one, and else the user's function
//! or Open MPI's own, which need the elements laid out as in the program.
#![allow(unsafe_code)]

use opal::datatype::{self, Elements};
use opal::reduction::{Basic, Kernel, Operator};
use opal::retained::Retained;
use opal_sys::{ompi_datatype_t as Datatype, ompi_op_t as RawOp};
use policy::tuning;
use schedules::{Block, Combine, Operation, Pack, Scratch, Unpack};
use shm::{LINE, Sink, Source};

use crate::buffer::Buffer;

#[derive(Clone, Copy)]
pub struct Combiner {
    kernel: Option<Kernel>,
    unit: usize,
    operator: Operator,
    datatype: *mut Datatype,
}

// SAFETY: a combiner points only to the program's operation and datatype, which MPI lets any thread that runs progress
// use.
unsafe impl Send for Combiner {}

impl Combiner {
    /// # Safety
    /// `op` must be defined for the committed `datatype`, and both must stay alive while the result is used.
    #[inline(always)]
    pub unsafe fn new(op: *mut RawOp, datatype: *mut Datatype) -> Self {
        // SAFETY: the caller keeps both alive.
        let (operator, basic, element) = unsafe {
            (Operator::from_raw(op), Basic::new(datatype), Elements::new(1, datatype.cast()))
        };
        let kernel = match basic {
            Some(basic) => {
                Kernel::find(operator, basic).or_else(|| Kernel::find_location(operator, basic))
            }
            None => None,
        };
        Self { kernel, unit: element.len(), operator, datatype }
    }

    #[inline(always)]
    pub fn operation(&self) -> Operation {
        match self.operator.op() {
            Some(op) => Operation::Arithmetic(op, self.kernel.and_then(Kernel::datatype)),
            None if self.operator.is_of_user() => Operation::OfUser,
            None if self.operator.is_minloc() => Operation::MinLoc,
            None => Operation::MaxLoc,
        }
    }

    pub fn has_derived_type(&self) -> bool {
        // SAFETY: the caller of `new` keeps the datatype alive.
        unsafe { Basic::new(self.datatype) }.is_none()
    }

    pub fn retain(&self, retained: &mut Retained) {
        retained.add_operator(self.operator);
    }

    fn elements(&self, count: usize) -> Elements {
        // SAFETY: the caller of `new` keeps the committed datatype alive.
        unsafe { Elements::new(count, self.datatype.cast()) }
    }

    /// Combines without a kernel. The function gets a private copy of `left`, since it takes its arguments for writable
    /// and aligned, and since `cells` may be `left` itself.
    #[inline(never)]
    fn apply(self, mut cells: Sink<'_>, left: Source<'_>, right: Source<'_>) {
        let (len, count) = (cells.len(), cells.len() / self.unit);
        // A user's function may copy the padding at the end of a struct too, so even a single element must have it.
        // SAFETY: the caller of `new` keeps the committed datatype alive.
        let is_laid_out =
            !self.operator.is_of_user() || unsafe { datatype::is_dense(self.datatype.cast()) };
        let Some((start, _)) = self.elements(count).contiguous().filter(|_| is_laid_out) else {
            return self.apply_with_gaps(cells, left, right);
        };
        let mut scratch = Scratch::default();
        scratch.sink(len).put(left);
        let [copy, result] =
            [&scratch.sink(len), &cells].map(|bytes| bytes.as_ptr().wrapping_offset(-start));
        if cells.as_ptr().cast_const() != right.as_ptr() {
            cells.put(right);
        }
        // SAFETY: both buffers hold `count` elements without gaps, whose first byte lies `start` after these addresses.
        unsafe { self.operator.apply(copy, result, count, self.datatype) };
    }

    /// Unpacks both inputs into arrays with the datatype's gaps, a bounded number of elements at a time.
    fn apply_with_gaps(&self, mut cells: Sink<'_>, mut left: Source<'_>, mut right: Source<'_>) {
        let stride = self.elements(1).extent().unsigned_abs().max(self.unit);
        let (most, mut scratches) = ((tuning::SEGMENT / stride).max(1), <[Scratch; 2]>::default());
        while let count @ 1.. = most.min(cells.len() / self.unit) {
            let (lowest, span) = self
                .elements(count)
                .bounds()
                .expect("a datatype's offsets overflow the address space");
            // The array's own address is aligned as the program's would be, and there is room for padding at both ends.
            let (before, len) =
                (LINE + lowest.rem_euclid(LINE as isize) as usize, count * self.unit);
            let [first, second] = scratches.each_mut().map(|scratch| {
                let bytes = scratch.sink(before + span + LINE).as_ptr();
                bytes.wrapping_add(before).wrapping_offset(-lowest)
            });
            // SAFETY: each scratch has room for `count` elements around its address, and lives until the end.
            unsafe {
                let array = |address: *mut u8| Buffer::new(address.cast(), count, self.datatype);
                array(first).unpacker().unpack(left.skip(len));
                array(second).unpacker().unpack(right.skip(len));
                self.operator.apply(first, second, count, self.datatype);
                array(second).packer().pack(cells.skip(len));
            }
        }
    }
}

impl Combine for Combiner {
    fn unit(&self) -> usize {
        self.unit
    }

    #[inline(always)]
    fn is_commutative(&self) -> bool {
        self.operator.commutes()
    }

    fn is_plain(&self) -> bool {
        self.kernel.is_some()
    }

    #[inline(always)]
    fn combine(&self, cells: Sink<'_>, left: Source<'_>, right: Source<'_>) {
        match self.kernel {
            Some(kernel) => kernel.combine(cells, left, right),
            None => { *self }.apply(cells, left, right),
        }
    }
}
