//! Keeps a job running in the background, for a test that asks about it meanwhile.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::job::Job;

/// How long [`eventually`] tries.
const PATIENCE: Duration = Duration::from_secs(60);

/// Calls `attempt` until it returns `Ok`. If that takes too long, the test fails with the last error.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(Instant::now() < deadline, "{error}"),
        }
        sleep(Duration::from_millis(100));
    }
}

/// `process` and all that descend from it.
pub fn family(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = String::from_iter(
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()),
    );
    let others = lists.split_whitespace().flat_map(|child| family(child.parse().unwrap()));
    [process].into_iter().chain(others).collect()
}

pub fn signal(process: u32, signal: Signal) {
    // The process may have ended by itself.
    let _ = kill_process(Pid::from_raw(process as i32).unwrap(), signal);
}

/// Those of the family of `process` that run the program `name`.
pub fn running(process: u32, name: &str) -> Vec<u32> {
    let name_of = |process| fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default();
    family(process).into_iter().filter(|it| name_of(*it).trim_end() == name).collect()
}

/// A job that is ended when this is dropped.
pub struct Running {
    job: Job,
    launcher: Child,
    _reservation: Option<File>,
}

impl Running {
    pub fn start(job: Job) -> Self {
        let (reservation, log) =
            (job.reserve(), File::create(job.folder.path().join("log")).unwrap());
        let mut command = job.launcher();
        println!("{command:?}");
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self { launcher: command.spawn().unwrap(), job, _reservation: reservation }
    }

    /// A process id by which `rsamsh why` finds the job.
    pub fn id(&self) -> u32 {
        self.launcher.id()
    }

    pub fn ranks(&self) -> Vec<u32> {
        running(self.id(), self.job.command[0].trim_start_matches("./"))
    }

    /// All that the job has printed so far.
    pub fn printed(&self) -> String {
        fs::read_to_string(self.job.folder.path().join("log")).unwrap()
    }
}

impl Drop for Running {
    /// Kills only the ranks, so that the launcher removes its files.
    fn drop(&mut self) {
        println!("{}", self.printed());
        self.ranks().into_iter().for_each(|rank| signal(rank, Signal::KILL));
        family(self.id()).into_iter().for_each(|process| signal(process, Signal::CONT));
        self.launcher.wait().unwrap();
    }
}
