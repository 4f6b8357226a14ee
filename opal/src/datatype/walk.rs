//! Walks a datatype's description, and yields the offsets of its bytes as runs.
//!
//! A description (`opal/datatype/opal_datatype_internal.h`) is a flat array of steps. A step names evenly spaced blocks
//! of one basic type, or starts or ends a loop that repeats the steps in between.

use opal_sys::*;
use shm::{Access, Run};

use super::flags::{CONTIGUOUS, has_flags};

/// If the program uses AddressSanitizer, has it check the blocks of `run`, whose offsets count from `base`.
#[inline(always)]
pub fn check(access: Access, base: *const u8, run: Run) {
    if shm::is_sanitized() {
        (0..run.count)
            .for_each(|index| access.check(base.wrapping_add(run.block(index)), run.size));
    }
}

/// A loop of the description that the walk is inside.
struct Loop {
    /// The index of the first step of the loop's body.
    first_step: usize,
    turns_left: u32,
    /// How far the origin moves with each turn.
    extent: isize,
    /// The origin to restore when the loop ends.
    outer_origin: usize,
}

/// A position in the bytes of consecutive elements of a datatype. Offsets count from the buffer's lowest byte.
pub struct Walk {
    /// The blocks of the current step that have not been yielded in full.
    blocks: Run,
    /// How many bytes of the first of `blocks` have been yielded.
    passed: usize,
    description: *const [dt_elem_desc],
    next_step: usize,
    /// The offset from which the steps' displacements count, in the current element and loop turn. It wraps, since it
    /// may lie below the lowest byte.
    origin: usize,
    /// The datatype's extent, by which `origin` moves from one element to the next.
    extent: isize,
    loops: Vec<Loop>,
}

impl Walk {
    /// Starts a walk over `count` elements whose lowest byte is at offset `lowest` from the buffer's address.
    ///
    /// # Safety
    /// `datatype` must be committed, and stay alive while the walk is used.
    #[inline(never)]
    pub unsafe fn new(lowest: isize, count: usize, datatype: *const opal_datatype_t) -> Box<Self> {
        // SAFETY: the caller keeps the datatype alive, and these fields are fixed once it is committed.
        let (is_contiguous, size, start, extent, steps) = unsafe {
            let extent = (*datatype).ub - (*datatype).lb;
            (
                has_flags(datatype, CONTIGUOUS),
                (*datatype).size,
                (*datatype).true_lb,
                extent,
                (*datatype).opt_desc,
            )
        };
        // If each element is contiguous, the elements themselves are the blocks, and the description is never read.
        let count = if is_contiguous { count } else { 0 };
        Box::new(Self {
            blocks: Run { start: start.wrapping_sub(lowest) as usize, size, stride: extent, count },
            passed: 0,
            description: std::ptr::slice_from_raw_parts(steps.desc, steps.used),
            next_step: 0,
            origin: lowest.wrapping_neg() as usize,
            extent,
            loops: Vec::new(),
        })
    }

    /// Returns the next run, of 1 to `most` bytes, and advances past it. At least `most` bytes must remain.
    #[inline(always)]
    pub fn next(&mut self, most: usize) -> Run {
        while self.blocks.count == 0 || self.blocks.size == 0 {
            self.step();
        }
        let run = self.blocks.after(self.passed, most);
        self.passed += run.size;
        if self.passed == self.blocks.size {
            self.blocks.start = self.blocks.block(run.count);
            (self.blocks.count, self.passed) = (self.blocks.count - run.count, 0);
        }
        run
    }

    /// Copies the next `len` bytes from the buffer to `packed` if `GATHERS`, and otherwise from `packed` to the buffer.
    ///
    /// # Safety
    /// At least `len` bytes must remain, and `base` must be the address of the buffer's lowest byte. `packed` must have
    /// `len` bytes. The source must be readable and the destination writable.
    #[inline(never)]
    pub unsafe fn copy<const GATHERS: bool>(
        &mut self,
        base: *mut u8,
        mut packed: *mut u8,
        mut len: usize,
    ) {
        while len > 0 {
            let run = self.next(len);
            check(if GATHERS { Access::Load } else { Access::Store }, base, run);
            // SAFETY: `run` names at most `len` of the remaining bytes, and the caller keeps those and `len` bytes at
            // `packed` valid.
            unsafe { run.copy::<GATHERS>(base, packed) };
            (packed, len) = (packed.wrapping_add(run.size * run.count), len - run.size * run.count);
        }
    }

    /// Carries out the next step of the description, starting over for the next element after the last step.
    #[inline(always)]
    fn step(&mut self) {
        if self.next_step == self.description.len() {
            (self.next_step, self.origin) = (0, self.origin.wrapping_add_signed(self.extent));
        }
        // SAFETY: the caller of `new` keeps the datatype alive, and its description is fixed. Every variant of the
        // union is plain numbers and starts with the step's type, so either may be read.
        let (data, head) = unsafe {
            let step = &(*self.description)[self.next_step];
            (step.elem, step.loop_)
        };
        self.next_step += 1;
        match u32::from(data.common.type_) {
            OPAL_DATATYPE_LOOP if head.loops == 0 => self.next_step += head.items as usize,
            OPAL_DATATYPE_LOOP => self.loops.push(Loop {
                first_step: self.next_step,
                turns_left: head.loops,
                extent: head.extent,
                outer_origin: self.origin,
            }),
            OPAL_DATATYPE_END_LOOP => {
                let current =
                    self.loops.last_mut().expect("a datatype ends a loop that it never started");
                current.turns_left -= 1;
                if current.turns_left > 0 {
                    self.next_step = current.first_step;
                    self.origin = self.origin.wrapping_add_signed(current.extent);
                } else {
                    self.origin = current.outer_origin;
                    self.loops.pop();
                }
            }
            basic => {
                // SAFETY: in a committed datatype every other step holds the index of a basic type, and Open MPI's
                // table of those is static.
                let unit = unsafe {
                    let types =
                        (&raw const opal_datatype_basicDatatypes).cast::<*const opal_datatype_t>();
                    (*types.add(basic as usize).read()).size
                };
                self.blocks = Run {
                    start: self.origin.wrapping_add_signed(data.disp),
                    size: data.blocklen * unit,
                    stride: data.extent,
                    count: data.count as usize,
                };
            }
        }
    }
}
