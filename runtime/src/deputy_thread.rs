//! Starts and ends the deputy's thread. `deputy.rs` has what it does.

use std::sync::Mutex;
use std::thread::JoinHandle;

use config::Settings;
use shm::{Presence, Words, lock};

/// The deputy's thread, which is started by the first call, so that a program which needs none has none.
pub struct Deputy {
    presence: Presence<Words>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// The thread's function, which finds the runtime and serves as its deputy.
    main: fn(),
}

impl Deputy {
    pub fn new(settings: &Settings, presence: Presence<Words>, main: fn()) -> Self {
        if !settings.serve_from_thread {
            presence.dismiss();
        }
        Self { presence, thread: Mutex::default(), main }
    }

    /// Starts the thread, if a peer has called for it and there is none yet. The service thread does this.
    pub fn start_if_called(&self) {
        let mut thread = lock(&self.thread);
        if thread.is_none() && self.presence.called_to().is_some() {
            let started = shm::spawn_masked("rsamsh-deputy", self.main);
            *thread = started.inspect_err(|_| self.presence.dismiss()).ok();
        }
    }

    /// Ends the thread for good. That must come before any component closes.
    pub fn dismiss(&self) {
        self.presence.dismiss();
        if let Some(thread) = lock(&self.thread).take() {
            // The panic hook has already printed any panic, so the result adds nothing.
            let _ = thread.join();
        }
    }
}
