//! Gives every run the same standard input, as in `rsamsh compare -- mpirun ./program <input`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};

use crate::interruption;

/// A pipe that stays silent for this long at the start is taken for one that was left open by chance, as by `ssh`.
const PATIENCE: Duration = Duration::from_secs(2);
const CHECK_PERIOD: Duration = Duration::from_millis(100);

/// A copy of the input in a file without a name, or `None` if there is no input.
pub struct Input(Option<File>);

fn is_ready(time: Duration) -> bool {
    let stdin = io::stdin();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], time.try_into().ok().as_ref()) == Ok(1)
}

impl Input {
    pub fn take() -> Result<Self> {
        if io::stdin().is_terminal() {
            return Ok(Self(None));
        } else if !is_ready(PATIENCE) {
            eprintln!("rsamsh: nothing has come on standard input, so the runs get none");
            return Ok(Self(None));
        }
        let complaint = "cannot keep a copy of standard input; check TMPDIR";
        let (mut copy, mut buffer) = (tempfile::tempfile().context(complaint)?, vec![0; 1 << 16]);
        loop {
            interruption::check()?;
            if is_ready(CHECK_PERIOD) {
                match io::stdin().read(&mut buffer).context("cannot read standard input")? {
                    0 => return Ok(Self(Some(copy))),
                    len => copy.write_all(&buffer[..len]).context(complaint)?,
                }
            }
        }
    }

    /// The input from its start, for one run.
    pub fn open(&self) -> Result<Stdio> {
        let Some(mut copy) = self.0.as_ref() else { return Ok(Stdio::null()) };
        copy.rewind()?;
        Ok(copy.try_clone()?.into())
    }
}
