//! The thread that answers at a scalable endpoint's address, and only tells peers of its contexts.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Card, Common, Context};
use crate::transport::Wiring;
use crate::{Counter, Error};
use engine::{Inlet, Outlet};

/// Nothing here is urgent enough to spin for.
const SPIN: Duration = Duration::from_micros(100);

pub struct Directory {
    stop: Counter,
    thread: Option<JoinHandle<()>>,
}

impl Directory {
    pub fn open<O: Outlet + Send + 'static, I: Inlet + Send + 'static>(
        common: &Common,
        mut wiring: Wiring<O, I>,
    ) -> Result<Self, Error> {
        (wiring.settings.sleep, wiring.settings.sleep_after) = (true, SPIN);
        let without_regions = Common { regions: Arc::default(), ..common.clone() };
        let mut context = Context::new(&without_regions, Card::MOST_CONTEXTS, wiring);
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
        // A panic there has been printed already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
