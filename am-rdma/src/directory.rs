//! The directory of an endpoint with several contexts: a thread that answers greetings at the endpoint's address with
//! the list of those contexts. So a peer can find one context without waiting for another to make progress.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use engine::{Inlet, Outlet};
use policy::tuning;

use crate::context::{Common, Context, ContextList};
use crate::transport::Wiring;
use crate::{Counter, Error};

/// The directory's thread. Dropping this raises `stop`, and joins the thread.
pub struct Directory {
    stop: Counter,
    thread: Option<JoinHandle<()>>,
}

impl Directory {
    pub fn open<O: Outlet + Send + 'static, I: Inlet + Send + 'static>(
        common: &Common,
        mut wiring: Wiring<O, I>,
    ) -> Result<Self, Error> {
        (wiring.settings.sleep, wiring.settings.sleep_after) = (true, tuning::DIRECTORY_SPIN);
        let without_regions = Common { regions: Arc::default(), ..common.clone() };
        let mut context = Context::new(&without_regions, ContextList::MOST_CONTEXTS, wiring);
        let stop = Counter::new();
        let signal = stop.clone();
        let serve = move || drop(context.wait_for(&signal, 1, Duration::MAX));
        let thread = shm::spawn_masked("am-rdma", serve)
            .map_err(|error| Error::System(format!("cannot start a thread: {error}")))?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.stop.add(1);
        // If the thread has panicked, its message has been printed already, so the result is ignored.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
