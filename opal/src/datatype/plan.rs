//! Compiles a datatype's description into a plan: the same steps, but with stretches of short blocks joined into tables.
//!
//! Long runs and loops stay as they are, so a plan's memory, and the time to make it, grow only with the description.

use std::ops::Range;

use policy::tuning;
use shm::Run;

use super::description::{Description, Step};
use super::table::{Draft, Table};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub tables: Vec<Table>,
}

impl Plan {
    #[cold]
    pub fn new(description: Description) -> Self {
        let mut compiler = Compiler { description, plan: Self::default(), draft: Draft::default() };
        compiler.add_steps(0..description.len(), 0);
        compiler.end_table();
        compiler.plan
    }
}

struct Compiler {
    description: Description,
    plan: Plan,
    /// The short blocks that follow the plan's last step.
    draft: Draft,
}

impl Compiler {
    /// Adds the description's `steps`, with their offsets moved by `origin`. Open MPI makes a loop only for two or more
    /// turns, so the size of a type bounds the depth of this recursion.
    fn add_steps(&mut self, mut steps: Range<usize>, origin: usize) {
        while let Some(index) = steps.next() {
            match self.description.step(index) {
                Step::Blocks(run) => {
                    self.add_run(Run { start: run.start.wrapping_add(origin), ..run })
                }
                Step::Loop { turns, extent, steps: len } => {
                    self.add_loop(steps.start..steps.start + len, turns, extent, origin);
                    steps.start += len;
                }
                Step::Table(_) | Step::End => {}
            }
        }
    }

    fn add_run(&mut self, run: Run) {
        if run.len() == 0 {
            return;
        }
        if run.count > tuning::DATATYPE_BLOCKS_PER_STEP
            || run.size > tuning::DATATYPE_TABLE_BLOCK_MAX
        {
            self.end_table();
            return self.plan.steps.push(Step::Blocks(run));
        }
        for start in (0..run.count).map(|index| run.block(index)) {
            while self.draft.blocks() == tuning::DATATYPE_TABLE_BLOCKS
                || self.draft.push(start, run.size).is_none()
            {
                self.end_table();
            }
        }
    }

    /// Spells out a loop that has few blocks in all, and keeps any other.
    fn add_loop(&mut self, body: Range<usize>, turns: usize, extent: isize, origin: usize) {
        let blocks = self.blocks_in(body.clone()).saturating_mul(turns);
        if blocks == 0 {
            return;
        }
        if blocks <= tuning::DATATYPE_BLOCKS_PER_STEP * (body.len() + 2) {
            for turn in 0..turns as isize {
                self.add_steps(body.clone(), origin.wrapping_add_signed(extent.wrapping_mul(turn)));
            }
            return;
        }
        self.end_table();
        let head = self.plan.steps.len();
        self.plan.steps.push(Step::End);
        self.add_steps(body, origin);
        self.end_table();
        self.plan.steps[head] =
            Step::Loop { turns, extent, steps: self.plan.steps.len() - head - 1 };
        self.plan.steps.push(Step::End);
    }

    /// Returns how many blocks that are not empty the description's `steps` stand for.
    fn blocks_in(&self, mut steps: Range<usize>) -> usize {
        let mut blocks = 0_usize;
        while let Some(index) = steps.next() {
            blocks = blocks.saturating_add(match self.description.step(index) {
                Step::Blocks(run) if run.size > 0 => run.count,
                Step::Loop { turns, steps: len, .. } => {
                    steps.start += len;
                    self.blocks_in(index + 1..steps.start).saturating_mul(turns)
                }
                _ => 0,
            });
        }
        blocks
    }

    /// Makes a step of the draft, if that has a block.
    fn end_table(&mut self) {
        if self.draft.blocks() > 0 {
            self.plan.steps.push(Step::Table(self.plan.tables.len()));
            self.plan.tables.push(self.draft.finish());
        }
    }
}
