//! Reads Open MPI's description of a datatype.
//!
//! A description (`opal/datatype/opal_datatype_internal.h`) is a flat array of steps. A step names evenly spaced blocks
//! of one basic type, or starts or ends a loop that repeats the steps in between.

use opal_sys::*;
use shm::Run;

/// One step of a description or of a plan. Offsets count from the origin of the current element and turn, and wrap.
#[derive(Clone, Copy)]
pub enum Step {
    Blocks(Run),
    /// The blocks of a plan's table with this number.
    Table(usize),
    /// Repeats the next `steps` steps, moving the origin by `extent` with each turn. A [`Step::End`] follows them.
    Loop {
        turns: usize,
        extent: isize,
        steps: usize,
    },
    End,
}

/// The steps of one element of a datatype, in Open MPI's memory.
#[derive(Clone, Copy)]
pub struct Description(*const [dt_elem_desc]);

impl Description {
    /// # Safety
    /// `datatype` must be committed, and stay alive while the result is used.
    #[inline(always)]
    pub unsafe fn of(datatype: *const opal_datatype_t) -> Self {
        // SAFETY: the caller keeps the datatype alive, and its description is fixed once it is committed.
        let steps = unsafe { (*datatype).opt_desc };
        Self(std::ptr::slice_from_raw_parts(steps.desc, steps.used))
    }

    /// Returns the number of steps.
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn step(self, index: usize) -> Step {
        // SAFETY: the caller of `of` keeps the datatype alive, and its description is fixed. Every variant of the union
        // is plain numbers and starts with the step's type, so either may be read.
        let (data, head) = unsafe {
            let step = &(*self.0)[index];
            (step.elem, step.loop_)
        };
        match u32::from(data.common.type_) {
            OPAL_DATATYPE_LOOP => Step::Loop {
                turns: head.loops as usize,
                extent: head.extent,
                steps: head.items as usize - 1,
            },
            OPAL_DATATYPE_END_LOOP => Step::End,
            basic => {
                // SAFETY: in a committed datatype every other step holds the index of a basic type, and Open MPI's
                // table of those is static.
                let unit = unsafe {
                    let types =
                        (&raw const opal_datatype_basicDatatypes).cast::<*const opal_datatype_t>();
                    (*types.add(basic as usize).read()).size
                };
                Step::Blocks(Run {
                    start: data.disp as usize,
                    size: data.blocklen * unit,
                    stride: data.extent,
                    count: data.count as usize,
                })
            }
        }
    }
}
