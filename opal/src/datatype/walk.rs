//! Going through a datatype's description, as `opal/datatype/opal_datatype_internal.h` defines it.

use opal_sys::*;
use shm::{Access, Run};

use super::flags::{CONTIGUOUS, has_flags};

/// Has AddressSanitizer, if the program has it, check the blocks of `run`, whose offsets count from `base`.
#[inline(always)]
pub fn check(access: Access, base: *const u8, run: Run) {
    if shm::is_sanitized() {
        (0..run.count)
            .for_each(|index| access.check(base.wrapping_add(run.block(index)), run.size));
    }
}

/// A loop of the description that is under way.
struct Loop {
    first_step: usize,
    turns_left: u32,
    extent: isize,
    outer_origin: usize,
}

/// Its offsets count from the lowest byte.
pub struct Walk {
    /// What is left of the blocks that the last step named, and how much of the first has been passed.
    blocks: Run,
    passed: usize,
    description: *const [dt_elem_desc],
    next_step: usize,
    /// What the steps' displacements count from.
    origin: usize,
    extent: isize,
    loops: Vec<Loop>,
}

impl Walk {
    /// # Safety
    /// `datatype` must be committed, and live for as long as this is used.
    #[inline(never)]
    pub unsafe fn new(lowest: isize, count: usize, datatype: *const opal_datatype_t) -> Box<Self> {
        // SAFETY: it is live, and these do not change once it is committed.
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
        // Elements that have gaps only between them are blocks themselves.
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

    /// Moves past the next run of at most `most` bytes. That many must be left.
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

    /// Gathers the next `len` bytes in `packed`, or else scatters them from there.
    ///
    /// # Safety
    /// That many must be left, and both they, with their lowest byte at `base`, and `packed` must be valid for that.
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
            // SAFETY: the caller's promise.
            unsafe { run.copy::<GATHERS>(base, packed) };
            (packed, len) = (packed.wrapping_add(run.size * run.count), len - run.size * run.count);
        }
    }

    #[inline(always)]
    fn step(&mut self) {
        if self.next_step == self.description.len() {
            (self.next_step, self.origin) = (0, self.origin.wrapping_add_signed(self.extent));
        }
        // SAFETY: the datatype is live, its description does not change, and each form of a step starts with
        // its type and is plain numbers.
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
                let current = self.loops.last_mut().expect("a loop ends after its start");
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
                // SAFETY: a step names one of the basic types, which are statics.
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
