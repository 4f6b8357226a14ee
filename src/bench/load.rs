//! Keeps cores busy while a job runs, for the rows that show how a waiting rank shares its core with other work.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The other work that competes with a job's ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    Idle,
    /// One busy thread runs on each core.
    Even,
    /// Two busy threads run on the second core, to which rank 1 is bound. Rank 0 has its core to itself.
    Uneven,
}

impl Load {
    /// Runs `job` beside this load. The load is made of threads, so it cannot outlive an interrupted benchmark.
    pub fn during<T>(self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        let allowed = sched_getaffinity(None).context("cannot find out which cores may be used")?;
        let cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
        let busy_cores: Vec<_> = match self {
            Self::Idle => Vec::new(),
            Self::Even => cores.collect(),
            Self::Uneven => cores.take(2).last().into_iter().flat_map(|core| [core; 2]).collect(),
        };
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            let spawn = |core| {
                let is_done = &is_done;
                scope.spawn(move || compute_on(core, is_done))
            };
            let threads: Vec<_> = busy_cores.into_iter().map(spawn).collect();
            let outcome = job();
            is_done.store(true, Ordering::Relaxed);
            for thread in threads {
                thread.join().expect("a thread of the benchmark's load panicked")?;
            }
            outcome
        })
    }
}

fn compute_on(core: usize, is_done: &AtomicBool) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).with_context(|| format!("cannot keep core {core} busy"))?;
    // The loop has no pause instruction, since it stands for a program that computes and not for one that waits.
    while !black_box(is_done.load(Ordering::Relaxed)) {}
    Ok(())
}
