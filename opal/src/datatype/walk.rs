//! Going through a datatype's description, as `opal/datatype/opal_datatype_internal.h` defines it.

use opal_sys::*;

use super::blocks::Blocks;

/// A loop of the description that is under way.
struct Loop {
    first_step: usize,
    turns_left: u32,
    extent: isize,
    outer_origin: *mut u8,
}

pub struct Walk {
    /// What is left of the blocks that the last step named, and how much of the first has been copied.
    blocks: Blocks,
    copied: usize,
    description: *const [dt_elem_desc],
    next_step: usize,
    /// What the steps' displacements count from.
    origin: *mut u8,
    extent: isize,
    loops: Vec<Loop>,
}

impl Walk {
    /// # Safety
    /// `datatype` must be committed, and live for as long as this is used.
    #[inline(never)]
    pub unsafe fn new(
        buffer: *mut u8,
        count: usize,
        datatype: *const opal_datatype_t,
    ) -> Box<Self> {
        // SAFETY: it is live, and these do not change once it is committed.
        let (flags, size, start, extent, steps) = unsafe {
            let extent = (*datatype).ub - (*datatype).lb;
            ((*datatype).flags, (*datatype).size, (*datatype).true_lb, extent, (*datatype).opt_desc)
        };
        // Elements that have gaps only between them are blocks themselves.
        let count = if flags & OPAL_DATATYPE_FLAG_CONTIGUOUS as u16 != 0 { count } else { 0 };
        Box::new(Self {
            blocks: Blocks { start: buffer.wrapping_offset(start), size, stride: extent, count },
            copied: 0,
            description: std::ptr::slice_from_raw_parts(steps.desc, steps.used),
            next_step: 0,
            origin: buffer,
            extent,
            loops: Vec::new(),
        })
    }

    /// Gathers the next `len` bytes in `packed`, or else scatters them from there.
    ///
    /// # Safety
    /// That many must be left, and both they and `packed` must be valid for that.
    #[inline(never)]
    pub unsafe fn copy<const GATHERS: bool>(&mut self, mut packed: *mut u8, mut len: usize) {
        while len > 0 {
            while self.blocks.count == 0 {
                self.step();
            }
            let all = self.blocks;
            let (part, finished) = if self.copied > 0 || len < all.size {
                let (start, size) =
                    (all.start.wrapping_add(self.copied), len.min(all.size - self.copied));
                self.copied = if self.copied + size == all.size { 0 } else { self.copied + size };
                (Blocks { start, size, count: 1, ..all }, usize::from(self.copied == 0))
            } else {
                let count = if all.count * all.size <= len { all.count } else { len / all.size };
                (Blocks { count, ..all }, count)
            };
            // SAFETY: the caller's promise.
            unsafe { if GATHERS { part.gather(packed) } else { part.scatter(packed) } };
            self.blocks.start = all.start.wrapping_offset(finished as isize * all.stride);
            self.blocks.count -= finished;
            packed = packed.wrapping_add(part.count * part.size);
            len -= part.count * part.size;
        }
    }

    #[inline(always)]
    fn step(&mut self) {
        if self.next_step == self.description.len() {
            (self.next_step, self.origin) = (0, self.origin.wrapping_offset(self.extent));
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
                    self.origin = self.origin.wrapping_offset(current.extent);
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
                self.blocks = Blocks {
                    start: self.origin.wrapping_offset(data.disp),
                    size: data.blocklen * unit,
                    stride: data.extent,
                    count: data.count as usize,
                };
            }
        }
    }
}
