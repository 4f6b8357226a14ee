//! A file without a path that one process writes, and that the user's other processes open by name. The name is that of
//! an abstract Unix socket, over which a thread passes the descriptor, so nothing is left behind.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

use crate::os::credentials::same_user;
use crate::os::fork::{Mark, PrivateFd};
use crate::os::socket::{self, RETRY, wait};
use crate::os::thread::spawn_masked;

const LONGEST_NAME: usize = 64;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// The writer's handle on the file. The name is free again once this is dropped or its process has ended.
pub struct NamedFile {
    _mark: Mark,
    file: File,
    listener: Arc<PrivateFd>,
    server: Option<JoinHandle<()>>,
}

fn socket_name(name: &str) -> io::Result<String> {
    if !(1..=LONGEST_NAME).contains(&name.len()) {
        return Err(io::Error::other(format!("a name must have 1 to {LONGEST_NAME} bytes")));
    }
    // Other releases connect to exactly this name, so its form must not change.
    Ok(format!("bulletin-{}-{name}", rustix::process::geteuid().as_raw()))
}

impl NamedFile {
    /// Creates a file that starts with `content`, and starts a thread that hands it to readers who ask for `name`.
    pub fn post(name: &str, content: &[u8]) -> io::Result<Self> {
        let mut file = File::from(memfd_create("rsamsh", MemfdFlags::CLOEXEC)?);
        file.write_all(content)?;
        let listener = Arc::new(socket::listen(&socket_name(name)?)?);
        let (listening, path) =
            (Arc::clone(&listener), format!("/proc/self/fd/{}", file.as_raw_fd()));
        let server = spawn_masked("rsamsh", move || {
            while wait(&listening, Duration::MAX).is_ok_and(|state| !state.contains(PollFlags::HUP))
            {
                if hand_out(&listening, &path).is_err() {
                    std::thread::sleep(RETRY);
                }
            }
        })?;
        Ok(Self { _mark: Mark::new(file.as_fd()), file, listener, server: Some(server) })
    }

    /// Returns the file, for the writer to append to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Opens the file that a process of this user has posted as `name`, for reading only.
    pub fn fetch(name: &str) -> io::Result<File> {
        let socket = socket::connect(&socket_name(name)?)?;
        same_user(&socket).ok_or_else(|| io::Error::other("another user has taken the name"))?;
        if wait(&socket, ANSWER_TIMEOUT)?.is_empty() {
            return Err(io::Error::other("its maker does not answer; check whether it is stopped"));
        }
        let file = socket::receive(&socket)?.files.pop();
        let file =
            file.ok_or_else(|| io::Error::other("its maker has ended, or is short of files"))?;
        file.try_clone().map(File::from)
    }
}

/// Accepts one reader and, if it is the same user, sends it the file. The file is opened anew through `path`, so that
/// each reader's descriptor is read-only and has its own position.
fn hand_out(listener: &OwnedFd, path: &str) -> io::Result<()> {
    let socket = socket::accept(listener)?;
    if same_user(&socket).is_some() {
        let file = File::open(path)?;
        while socket::send(&socket, b"+", &[file.as_fd()]) == Err(Errno::TOOMANYREFS) {
            std::thread::sleep(RETRY);
        }
    }
    Ok(())
}

impl Drop for NamedFile {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
        // `join` fails only if the thread panicked, and that panic has been printed already.
        let _ = self.server.take().map(JoinHandle::join);
    }
}
