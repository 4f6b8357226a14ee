//! Counts the threads of a process that could still call MPI, since any of them could end what looks like a deadlock.
//!
//! rsamsh's and Open MPI's own threads cannot. Nor can one that is *parked*: asleep with no time limit on a futex that only
//! another thread of the process wakes, as in `pthread_join` or in an idle pool of OpenMP's. Any doubt counts as "could".

use std::collections::HashMap;
use std::fs;

/// The names of rsamsh's threads and of UCX's.
const HELPERS: [&str; 4] = ["rsamsh", "rsamsh-deputy", "rsamsh-fences", "async"];
/// How many threads Open MPI has started when it opens its components: PMIx's, and before 5.0 one of its own.
const OF_OPEN_MPI: usize = if opal_sys::OPAL_MAJOR_VERSION >= 5 { 1 } else { 2 };

#[cfg(target_arch = "x86_64")]
const EVENT_WAITS: [i64; 3] = [libc::SYS_poll, libc::SYS_epoll_wait, libc::SYS_epoll_pwait];
#[cfg(not(target_arch = "x86_64"))]
const EVENT_WAITS: [i64; 2] = [libc::SYS_ppoll, libc::SYS_epoll_pwait];

#[derive(Default)]
pub struct Threads {
    of_open_mpi: Vec<u64>,
    /// For each thread that seemed parked at the last count, how often it had been switched out by then.
    switches: HashMap<u64, String>,
}

/// The outcome of [`Threads::count`].
pub struct Count {
    pub active: usize,
    pub parked: usize,
}

fn read(thread: u64, file: &str) -> String {
    fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).unwrap_or_default()
}

/// The ids of the threads but for the [`HELPERS`], oldest first.
fn list() -> Vec<u64> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let mut all = Vec::from_iter(entries.filter_map(|it| it.file_name().to_str()?.parse().ok()));
    // The first thread has the program's name, which may be anything.
    let first = all.first().copied();
    all.retain(|thread| Some(*thread) == first || !HELPERS.contains(&read(*thread, "comm").trim()));
    all
}

/// The number and the arguments of the system call in which `thread` sleeps.
fn system_call(thread: u64) -> Option<(i64, Vec<u64>)> {
    let text = read(thread, "syscall");
    let (number, arguments) = text.split_once(" 0x")?;
    let arguments = arguments.split(" 0x").map_while(|word| u64::from_str_radix(word, 16).ok());
    Some((number.parse().ok()?, arguments.collect()))
}

/// Whether `address` is in memory that no other process shares.
fn is_private(address: u64) -> bool {
    let number = |text: &str| u64::from_str_radix(text, 16).ok();
    let holds_it = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        Some((number(start)?..number(end)?).contains(&address) && rest.starts_with("rw-p"))
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines().any(|line| holds_it(line) == Some(true))
}

fn is_parked(number: i64, arguments: &[u64]) -> bool {
    let [address, operation, _, timeout, ..] = *arguments else { return false };
    let is_wait = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&(operation as i32 & 0x7f));
    // The futex of `pthread_join` is not marked as private.
    let is_marked = operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0;
    number == libc::SYS_futex && is_wait && timeout == 0 && (is_marked || is_private(address))
}

impl Threads {
    /// Call this as the components open, when Open MPI's threads are the newest.
    pub fn find() -> Self {
        // A helper that has just ended has no name any more, and so may be in the list.
        let living = list().into_iter().filter(|thread| !read(*thread, "comm").is_empty());
        Self { of_open_mpi: living.rev().take(OF_OPEN_MPI).collect(), ..Self::default() }
    }

    /// A thread counts as parked only if it has not run since the last count, since threads that hand work to each other
    /// could all be seen asleep.
    pub fn count(&mut self) -> Count {
        let (threads, before) = (list(), std::mem::take(&mut self.switches));
        let mut count = Count { active: 0, parked: 0 };
        for &thread in &threads {
            let (number, arguments) = system_call(thread).unwrap_or((-1, Vec::new()));
            if self.of_open_mpi.contains(&thread) && EVENT_WAITS.contains(&number) {
                continue;
            }
            if is_parked(number, &arguments) {
                let status = read(thread, "status");
                let switches =
                    status.lines().filter(|line| line.contains("ctxt_switches")).collect();
                self.switches.insert(thread, switches);
            }
            match self.switches.get(&thread) {
                Some(now) if !now.is_empty() && before.get(&thread) == Some(now) => {
                    count.parked += 1
                }
                _ => count.active += 1,
            }
        }
        // Without `/proc`, nothing is known.
        if threads.is_empty() { Count { active: usize::MAX, parked: 0 } } else { count }
    }
}
