//! What a non-blocking or persistent collective's request holds.

use opal::retained::Retained;
use runtime::is_deputy;
use schedules::Call;

use crate::coll::Collective;

/// Which threads may advance a schedule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Movers {
    /// Only the program's, since the schedule calls the inner PML or a function of the user's.
    Rank,
    /// The deputy too.
    Deputy,
    /// The deputy too, if it has this [floating-point mode](shm::float_mode), so that it would get the same bits.
    DeputyInMode(u32),
    /// The same, for the mode of the thread that starts the request. Reading that is slow, so it is put off until the
    /// schedule has to stop.
    DeputyInStartersMode,
}

impl Movers {
    /// Notes the mode of the calling thread, if it has yet to be noted.
    #[inline(always)]
    pub fn note_mode(&mut self) {
        if *self == Self::DeputyInStartersMode {
            *self = Self::DeputyInMode(shm::float_mode());
        }
    }

    #[inline(always)]
    pub fn include_caller(self) -> bool {
        match self {
            Self::Rank | Self::DeputyInStartersMode => !is_deputy(),
            Self::Deputy => true,
            Self::DeputyInMode(mode) => !is_deputy() || mode == shm::float_mode(),
        }
    }
}

/// Names a channel's queue in the engine.
#[derive(Clone, Copy)]
pub struct QueueId(pub usize);

/// What a request does each time that it is started, and in which queue.
pub struct Work {
    pub queue: QueueId,
    pub call: Call,
    pub collective: Collective,
    pub movers: Movers,
}

#[derive(Default)]
pub struct Job {
    /// This is `None` for a call without data, which is complete at once.
    pub work: Option<Work>,
    pub retained: Retained,
    /// A further reference to the communicator, for a request that the deputy may come to start. It is for a forming
    /// in the background, which outlasts the request, and for which the deputy could take no reference itself.
    pub for_forming: Retained,
    pub when_freed: Option<Box<dyn FnOnce() + Send>>,
}

pub type Request = opal::collectives::request::Request<Job>;
