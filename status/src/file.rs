//! The file that holds a rank's [`Status`]: how the rank writes it, and how others find and read it. They need nothing
//! of the rank for that, so it works while the rank is stopped, and cannot hold the rank up.
//!
//! The file starts with the line `rsamsh-status VERSION LENGTH HASH`, and JSON of that length and hash follows. A reader
//! that comes amid a write finds the hash wrong, and reads again.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use shm::Notice;

use crate::process::Process;
use crate::record::{Stall, Status};

const NAME: &str = "rsamsh-status";
const VERSION: &str = "1";
const LEN: usize = 512 << 10;
const LONGEST_HEADER: usize = 64;
const READ_TRIES: usize = 20;
const READ_PAUSE: Duration = Duration::from_micros(200);

fn hash(bytes: &[u8]) -> String {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(bytes);
    hasher.finish().to_string()
}

/// A rank's handle on its own file.
pub struct StatusFile(Notice);

impl StatusFile {
    /// Creates the file, which is of no use to a reader until it is written.
    pub fn create() -> io::Result<Self> {
        Notice::create(NAME, LEN).map(Self)
    }

    /// Where other processes find the file.
    pub fn place(&self) -> Place {
        Place { process: Process::own(), descriptor: self.0.descriptor() }
    }

    /// Replaces the file's content. A status that does not fit goes without what the rank waits for.
    pub fn write(&self, status: &Status) {
        let body = serde_json::to_string(status).expect("a status cannot be written as JSON");
        if body.len() + LONGEST_HEADER <= LEN {
            let text = format!("{NAME} {VERSION} {} {}\n{body}", body.len(), hash(body.as_bytes()));
            // This fails only for lack of memory, and the job matters more than the report on it.
            let _ = self.0.write(text.as_bytes());
        } else if status.stall.threads > 0 {
            let mut waits = status.stall.waits.clone();
            waits.iter_mut().for_each(|wait| (wait.needs, wait.blocks) = (Vec::new(), false));
            let stall = Stall { waits, ..Stall::default() };
            self.write(&Status { identity: status.identity.clone(), stall });
        }
    }
}

/// One of a process's descriptors, which is thought to be its status file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The rank's process.
    pub process: Process,
    /// The file's number there.
    pub descriptor: i32,
}

/// Why a [`Place`] gives no status.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The process has ended MPI, or has yet to write the file.
    Gone,
    /// The process runs a release of rsamsh whose file is of another version.
    OtherRelease,
}

impl Place {
    /// The status files of all of this user's processes.
    pub fn find_all() -> io::Result<Vec<Self>> {
        let of_process = |process: Process| {
            let entries = fs::read_dir(process.path("fd")).ok()?.flatten();
            let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            numbers
                .map(|descriptor| Self { process, descriptor })
                .find(|place| place.is_named(NAME))
        };
        Ok(Process::of_user()?.filter_map(of_process).collect())
    }

    fn is_named(self, name: &str) -> bool {
        let target = fs::read_link(self.process.path(&format!("fd/{}", self.descriptor)));
        target.is_ok_and(|target| target.as_os_str() == &*format!("/memfd:{name} (deleted)"))
    }

    /// Opens the file only if it is the `memfd` called `name`, since opening a pipe or a device may disturb its owner.
    fn open(self, name: &str) -> Option<File> {
        self.is_named(name).then_some(())?;
        File::open(self.process.path(&format!("fd/{}", self.descriptor))).ok()
    }

    /// What the rank has last written.
    pub fn read(self) -> Result<Status, Unreadable> {
        let file = self.open(NAME).ok_or(Unreadable::Gone)?;
        for _ in 0..READ_TRIES {
            if let Some(outcome) = read_once(&file) {
                return outcome;
            }
            std::thread::sleep(READ_PAUSE);
        }
        Err(Unreadable::Gone)
    }

    /// The count of polls of the rank that has `status`.
    pub(crate) fn polls(self, status: &Status) -> Option<u64> {
        let ((descriptor, offset), mut word) = (status.identity.polls, [0; 8]);
        Self { descriptor, ..self }.open("rsamsh")?.read_exact_at(&mut word, offset).ok()?;
        Some(u64::from_ne_bytes(word))
    }
}

/// Returns `None` if the file is not whole at the moment.
fn read_once(file: &File) -> Option<Result<Status, Unreadable>> {
    let mut start = [0; LONGEST_HEADER];
    file.read_exact_at(&mut start, 0).ok()?;
    let end = start.iter().position(|byte| *byte == b'\n')?;
    let words = Vec::from_iter(str::from_utf8(&start[..end]).ok()?.split(' '));
    let [NAME, VERSION, len, sum] = words[..] else {
        return (words.get(1) != Some(&VERSION)).then_some(Err(Unreadable::OtherRelease));
    };
    let mut body = vec![0; len.parse().ok().filter(|len| *len < LEN)?];
    file.read_exact_at(&mut body, end as u64 + 1).ok()?;
    (hash(&body) == sum)
        .then(|| serde_json::from_slice(&body).map_err(|_| Unreadable::OtherRelease))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::record::Wait;

    fn with_call(call: String) -> Status {
        let waits = vec![Wait { call: call.as_str().into(), ..Wait::default() }];
        Status { stall: Stall { waits, threads: 1, ..Stall::default() }, ..Status::default() }
    }

    #[test]
    fn a_reader_never_gets_a_mixture_of_two_writes() {
        let (file, is_over) = (StatusFile::create().unwrap(), AtomicBool::new(false));
        let both = ["a", "b"].map(|letter| with_call(letter.repeat(20_000)));
        file.write(&both[0]);
        let calls = std::thread::scope(|scope| {
            let turns = both.iter().cycle().take_while(|_| !is_over.load(Relaxed));
            scope.spawn(|| turns.for_each(|status| file.write(status)));
            let read = (0..300).filter_map(|_| file.place().read().ok());
            let calls = Vec::from_iter(read.map(|status| status.stall.waits[0].call.clone()));
            is_over.store(true, Relaxed);
            calls
        });
        assert!(!calls.is_empty());
        assert!(calls.iter().all(|call| both.iter().any(|it| it.stall.waits[0].call == *call)));
    }

    #[test]
    fn only_a_whole_file_of_this_version_is_read() {
        let file = StatusFile::create().unwrap();
        assert_eq!(file.place().read().err(), Some(Unreadable::Gone));
        file.0.write(b"rsamsh-status 2 whatever follows\n").unwrap();
        assert_eq!(file.place().read().err(), Some(Unreadable::OtherRelease));
        assert_eq!(Place { descriptor: 2, ..file.place() }.read().err(), Some(Unreadable::Gone));
    }
}
