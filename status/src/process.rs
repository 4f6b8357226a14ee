//! What `/proc` tells of a process.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::text::Text;

/// A process, by its id. It may have ended, so that every question about it may go unanswered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process(pub u32);

/// What the kernel says that a process is doing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub is_stopped: bool,
    /// Its first thread runs, or waits for a core.
    pub is_runnable: bool,
    /// How long all its threads have run in the program's own code, in ticks of the clock.
    pub user_time: u64,
}

impl Process {
    /// The calling process.
    pub fn own() -> Self {
        Self(std::process::id())
    }

    /// The processes of the calling user. Even for root, those of others are left out.
    pub fn of_user() -> io::Result<impl Iterator<Item = Self>> {
        let user = rustix::process::geteuid().as_raw();
        Ok(fs::read_dir("/proc")?.flatten().filter_map(move |entry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            (entry.metadata().ok()?.uid() == user).then_some(Self(id))
        }))
    }

    pub(crate) fn path(self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.0).into()
    }

    /// The fields of `stat` from the third on, which follow the program's name.
    fn stat(self) -> Option<Vec<String>> {
        let text = String::from_utf8_lossy(&fs::read(self.path("stat")).ok()?).into_owned();
        Some(text.rsplit_once(") ")?.1.split(' ').map(String::from).collect())
    }

    pub(crate) fn activity(self) -> Option<Activity> {
        let fields = self.stat()?;
        Some(Activity {
            is_stopped: ["T", "t"].contains(&fields[0].as_str()),
            is_runnable: fields[0] == "R",
            user_time: fields.get(11)?.parse().ok()?,
        })
    }

    /// The process's parent, that one's parent, and so on.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        let parent = |process: &Self| process.stat()?.get(1)?.parse().ok().filter(|id| *id > 0);
        std::iter::successors(Some(self), move |process| parent(process).map(Self)).skip(1)
    }

    /// The words of the process's command line, the first of them without its folder.
    pub fn command(self) -> Vec<Text> {
        let line = fs::read(self.path("cmdline")).unwrap_or_default();
        let line = String::from_utf8_lossy(&line);
        let mut words = line.split_terminator('\0');
        let program = words.next().and_then(|path| Path::new(path).file_name()?.to_str());
        program.into_iter().chain(words).map(Text::from).collect()
    }
}
