//! Runs other programs so that an interrupted command leaves nothing behind.
//!
//! A signal only sets a flag. The program that is running is told to end, and an error then unwinds the command, whose
//! temporary files go as they are dropped. At last the command dies of the signal, as its shell expects.

use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

const CHECK_PERIOD: Duration = Duration::from_millis(50);
/// How long a launcher gets to end its ranks and to remove its files, before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// The signal that has come, or 0.
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Puts off the effect of the signals that would end this command until [`die_if_interrupted`].
pub fn defer() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register_usize(signal, Arc::clone(&CAUGHT), signal as usize)
            .context("cannot catch signals")?;
    }
    Ok(())
}

fn is_interrupted() -> bool {
    CAUGHT.load(SeqCst) != 0
}

/// Fails if a signal has come.
pub fn check() -> Result<()> {
    ensure!(!is_interrupted(), "interrupted");
    Ok(())
}

pub fn die_if_interrupted() {
    if is_interrupted() {
        let _ = signal_hook::low_level::emulate_default_handler(CAUGHT.load(SeqCst) as i32);
    }
}

/// What a program has printed, and how it has ended.
pub struct Ended {
    pub stdout: String,
    pub stderr: String,
    pub time: Duration,
    /// How it has failed, in words that follow its name.
    pub failure: Option<String>,
}

/// Runs `command` to its end, or for at most `limit`. It gets a process group of its own, so that a launcher is told just
/// once to end: on a second signal, `mpirun` leaves its ranks and its files behind.
pub fn run(command: &mut Command, input: Stdio, limit: Option<Duration>) -> Result<Ended> {
    check()?;
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let began = Instant::now();
    let child =
        command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let (group, (running, end)) = (Pid::from_child(&child), mpsc::channel::<()>());
    let is_late = move || limit.is_some_and(|limit| began.elapsed() > limit);
    let watcher = thread::spawn(move || {
        let runs_for = |time| end.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        while runs_for(CHECK_PERIOD) {
            if is_interrupted() || is_late() {
                let _ = kill_process_group(group, Signal::TERM);
                if runs_for(GRACE) {
                    let _ = kill_process_group(group, Signal::KILL);
                }
                return;
            }
        }
    });
    let (output, time) = (child.wait_with_output(), began.elapsed());
    drop(running);
    watcher.join().expect("the thread that watches for signals panicked");
    check()?;
    let Output { status, stdout, stderr } = output.context("cannot read what a program prints")?;
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let failure = match limit {
        Some(limit) if time > limit => Some(format!("did not end within {} s", limit.as_secs())),
        _ => (!status.success()).then(|| format!("ended with {status}")),
    };
    Ok(Ended { stdout, stderr, time, failure })
}
