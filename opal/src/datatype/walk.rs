//! Walks the steps of a datatype, to yield the offsets of its bytes as runs or to copy the bytes. The steps are those of
//! the type's plan if it has one, and else those of its description.

use std::ops::Range;

use opal_sys::*;
use policy::tuning;
use shm::{Access, Run};

use super::description::{Description, Step};
use super::flags::{CONTIGUOUS, has_flags};
use super::pattern::Pattern;
use super::plan::Plan;
use super::record;
use super::table::Table;

/// If the program uses AddressSanitizer, has it check the blocks of `run`, whose offsets count from `base`.
#[inline(always)]
pub fn check(access: Access, base: *const u8, run: Run) {
    if shm::is_sanitized() {
        (0..run.count)
            .for_each(|index| access.check(base.wrapping_add(run.block(index)), run.size));
    }
}

/// A loop that the walk is inside. The outermost is the one over the elements, which has no last turn.
#[derive(Clone)]
struct Loop {
    /// The steps of the loop's body.
    body: Range<usize>,
    /// How many turns remain, the current one included.
    turns_left: usize,
    /// How far the origin moves with each turn.
    extent: isize,
    /// The offset from which the steps' offsets count in the current turn. It wraps, since it may lie below the lowest
    /// byte.
    origin: usize,
}

impl Loop {
    fn pass(&mut self, turns: usize) {
        self.turns_left -= turns;
        self.origin = self.origin.wrapping_add_signed(self.extent.wrapping_mul(turns as isize));
    }
}

/// A position in the bytes of consecutive elements of a datatype. Offsets count from the buffer's lowest byte.
///
/// Its references are good only while the datatype is alive, but dropping it follows none of them.
#[derive(Clone)]
pub struct Walk {
    /// The blocks that have been taken from the current step, and not yet yielded in full.
    blocks: Run,
    /// How many bytes of the first of `blocks` have been yielded.
    passed: usize,
    /// The current step's table and the number of its next block, while it has blocks that have not been taken.
    table: Option<(*const Table, usize)>,
    description: Description,
    plan: Option<*const Plan>,
    next_step: usize,
    current: Loop,
    /// The loops around `current`, the innermost last.
    outer: Vec<Loop>,
    /// How many packed bytes remain.
    left: usize,
    /// The length from the buffer's lowest byte to the end of its highest.
    span: usize,
}

impl Walk {
    /// Starts a walk over `count` elements, whose bytes lie within `span` bytes from the offset `lowest` on.
    ///
    /// # Safety
    /// `datatype` must be committed, and stay alive while the walk is used.
    #[inline(always)]
    pub unsafe fn new(
        lowest: isize,
        span: usize,
        count: usize,
        datatype: *const opal_datatype_t,
    ) -> Box<Self> {
        // SAFETY: the caller keeps the datatype alive, and these fields are fixed once it is committed.
        let (is_contiguous, size, start, extent, description) = unsafe {
            (
                has_flags(datatype, CONTIGUOUS),
                (*datatype).size,
                (*datatype).true_lb,
                (*datatype).ub - (*datatype).lb,
                Description::of(datatype),
            )
        };
        let left = count.wrapping_mul(size);
        // A plan would be no quicker if all the bytes are one run.
        let plan = (!is_contiguous && (description.len() > 1 || count > 1))
            // SAFETY: the caller keeps the committed datatype alive while the walk, which alone uses the plan, is used.
            .then(|| unsafe { record::plan_for(datatype, left) })
            .flatten();
        let steps = plan.map_or(description.len(), |plan| plan.steps.len());
        // If each element is contiguous, the elements themselves are the blocks, and the description is never read.
        let count = if is_contiguous { count } else { 0 };
        let origin = lowest.wrapping_neg() as usize;
        Box::new(Self {
            blocks: Run { start: origin.wrapping_add_signed(start), size, stride: extent, count },
            passed: 0,
            table: None,
            description,
            plan: plan.map(std::ptr::from_ref),
            next_step: 0,
            current: Loop { body: 0..steps, turns_left: usize::MAX, extent, origin },
            outer: Vec::new(),
            left,
            span,
        })
    }

    /// Panics unless all elements lie within `span` bytes, and `len` bytes remain.
    pub fn assert_fits(&self, span: usize, len: usize) {
        assert!(self.span <= span && len <= self.left, "data with gaps does not fit its buffer");
    }

    /// Whether the next byte is in a block that repays a call of its own. A byte must remain.
    #[inline(always)]
    pub fn is_at_long_block(&mut self) -> bool {
        if self.blocks.count == 0 && self.table.is_none() {
            self.enter_next_pattern();
        }
        let next = match self.table() {
            Some((table, index)) if self.blocks.count == 0 => table.block(index),
            _ => self.blocks,
        };
        next.size >= tuning::DATATYPE_UNSTAGED_MIN
    }

    /// Returns how many of the next bytes lie in one table, or in its repeats, and cannot overlap. The result is 0 if the
    /// next block is long or in a run, and may exceed what remains. A byte must remain.
    #[inline(always)]
    pub fn short_disjoint_len(&mut self) -> usize {
        let is_short = !self.is_at_long_block() && self.blocks.count == 0;
        let Some((table, index)) = self.table().filter(|(table, _)| is_short && table.is_disjoint)
        else {
            return 0;
        };
        let repeats =
            self.current.body.len() == 1 && self.current.extent.unsigned_abs() >= table.spread.span;
        let turns = if repeats { self.current.turns_left } else { 1 };
        turns.saturating_mul(Pattern::Table(table).len()) - table.packed_before(index)
    }

    /// Returns the next run, of 1 to `most` bytes, and advances past it. At least `most` bytes must remain.
    #[inline(always)]
    pub fn next(&mut self, most: usize) -> Run {
        if self.blocks.count == 0 {
            self.take_blocks();
        }
        let run = self.blocks.after(self.passed, most);
        self.passed += run.size;
        if self.passed == self.blocks.size {
            self.blocks.start = self.blocks.block(run.count);
            (self.blocks.count, self.passed) = (self.blocks.count - run.count, 0);
        }
        self.left -= run.size * run.count;
        run
    }

    /// Copies the next `len` bytes from the buffer to `packed` if `GATHERS`, and otherwise from `packed` to the buffer.
    ///
    /// # Safety
    /// At least `len` bytes must remain, and `base` must be the address of the buffer's lowest byte. `packed` must have
    /// `len` bytes. The source must be readable and the destination writable.
    #[inline(never)]
    pub unsafe fn copy<const GATHERS: bool>(&mut self, base: *mut u8, packed: *mut u8, len: usize) {
        let (end, left_at_end) = (packed.wrapping_add(len), self.left - len);
        let is_sanitized = shm::is_sanitized();
        while let len @ 1.. = self.left - left_at_end {
            let packed = end.wrapping_sub(len);
            // SAFETY: each branch copies at most `len` of the remaining bytes, and the caller keeps those and the `len`
            // bytes before `end` valid.
            unsafe {
                let run = if self.blocks.count > 0 || is_sanitized {
                    let run = self.next(len);
                    check(if GATHERS { Access::Load } else { Access::Store }, base, run);
                    run
                } else if self.table.is_some() {
                    self.copy_from_table::<GATHERS>(base, packed, len);
                    continue;
                } else {
                    let pattern = self.next_pattern();
                    if self.current.body.len() == 1 && len / 2 >= pattern.len() {
                        self.copy_turns::<GATHERS>(pattern, base, packed, len);
                        continue;
                    }
                    match pattern {
                        Pattern::Run(run) if pattern.len() <= len => {
                            self.left -= pattern.len();
                            self.placed(run)
                        }
                        _ => {
                            self.enter(pattern);
                            continue;
                        }
                    }
                };
                run.copy::<GATHERS>(base, packed);
            }
        }
    }

    /// Copies as many whole blocks of the current table as fit `len` bytes. If none does, it takes the next run, to be
    /// copied in parts.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    #[inline(always)]
    unsafe fn copy_from_table<const GATHERS: bool>(
        &mut self,
        base: *mut u8,
        packed: *mut u8,
        len: usize,
    ) {
        let Some((table, first)) = self.table() else { return };
        let before = table.packed_before(first);
        let end = table.blocks_within(before + len);
        if end == first {
            return self.take_blocks();
        }
        // SAFETY: these blocks are the next bytes, and at most `len` of them, all of which the caller keeps valid.
        unsafe {
            table.copy::<GATHERS>(first..end, base.wrapping_add(self.current.origin), packed)
        };
        self.left -= table.packed_before(end) - before;
        self.go_to_block(table, end);
    }

    /// Copies as many whole turns of the current loop as fit `len` bytes, which must be at least one. `pattern` must be
    /// the loop's only step, and just have been read.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    #[inline(always)]
    unsafe fn copy_turns<const GATHERS: bool>(
        &mut self,
        pattern: Pattern<'_>,
        base: *mut u8,
        packed: *mut u8,
        len: usize,
    ) {
        let Loop { turns_left, extent, origin, .. } = self.current;
        let turns = turns_left.min(len / pattern.len());
        // SAFETY: these turns are the next bytes, and at most `len` of them, all of which the caller keeps valid.
        unsafe { pattern.copy::<GATHERS>(turns, extent, base.wrapping_add(origin), packed) };
        self.left -= turns * pattern.len();
        // The walk now stands at the end of the last of these turns.
        self.current.pass(turns - 1);
    }

    /// Returns the current table and the number of its next block.
    #[inline(always)]
    fn table<'a>(&self) -> Option<(&'a Table, usize)> {
        // SAFETY: the table belongs to the datatype, which the caller of `new` keeps alive while the walk is used.
        self.table.map(|(table, index)| (unsafe { &*table }, index))
    }

    #[inline(always)]
    fn go_to_block(&mut self, table: &Table, index: usize) {
        self.table = (index < table.blocks()).then_some((table, index));
    }

    /// Returns the blocks of a step's `run` in the current turn.
    #[inline(always)]
    fn placed(&self, run: Run) -> Run {
        Run { start: run.start.wrapping_add(self.current.origin), ..run }
    }

    /// Refills `blocks`, from the current table or from the next step.
    #[inline(always)]
    fn take_blocks(&mut self) {
        if self.table.is_none() {
            self.enter_next_pattern();
        }
        if let Some((table, index)) = self.table() {
            self.blocks = self.placed(table.run(index));
            self.go_to_block(table, index + self.blocks.count);
        }
    }

    #[inline(never)]
    fn enter_next_pattern(&mut self) {
        let pattern = self.next_pattern();
        self.enter(pattern);
    }

    #[inline(always)]
    fn enter(&mut self, pattern: Pattern<'_>) {
        match pattern {
            Pattern::Run(run) => self.blocks = self.placed(run),
            Pattern::Table(table) => self.go_to_block(table, 0),
        }
    }

    /// Goes through the starts and ends of loops to the next step that has bytes, and returns its blocks.
    #[inline(always)]
    fn next_pattern<'a>(&mut self) -> Pattern<'a> {
        // SAFETY: the plan belongs to the datatype, which the caller of `new` keeps alive while the walk is used.
        let plan: Option<&'a Plan> = self.plan.map(|plan| unsafe { &*plan });
        loop {
            if self.next_step == self.current.body.end {
                self.current.pass(1);
                if self.current.turns_left > 0 {
                    self.next_step = self.current.body.start;
                } else {
                    self.current = self.outer.pop().expect("a datatype has too many elements");
                }
            }
            let index = self.next_step;
            self.next_step += 1;
            let step = match plan {
                Some(plan) => plan.steps[index],
                None => self.description.step(index),
            };
            match (step, plan) {
                (Step::Blocks(run), _) if run.count > 0 && run.size > 0 => {
                    return Pattern::Run(run);
                }
                (Step::Table(number), Some(plan)) => return Pattern::Table(&plan.tables[number]),
                (Step::Loop { turns, steps, .. }, _) if turns == 0 || steps == 0 => {
                    self.next_step += steps
                }
                (Step::Loop { turns, extent, steps }, _) => {
                    let body = self.next_step..self.next_step + steps;
                    let inner = Loop { body, turns_left: turns, extent, ..self.current };
                    self.outer.push(std::mem::replace(&mut self.current, inner));
                }
                _ => {}
            }
        }
    }
}
