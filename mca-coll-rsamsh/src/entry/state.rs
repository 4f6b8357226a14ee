//! The coll's state for the process and for each communicator.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, OnceLock};

use config::Counter;
use opal::collectives::Collectives;
use opal::collectives::topology::Edges;
use opal::communicator::Communicator;
use opal::global::Global;
use opal_sys::{
    mca_coll_base_module_t as Module, ompi_communicator_t as Comm, rsamsh_coll_module_t,
    rsamsh_coll_settle_han,
};
use runtime::{COUNTS, OptionalLock};

use super::contexts::SharedTurns;
use crate::channel::{Channel, Purpose};
use crate::coll::Coll;
use crate::job::QueueId;
use crate::site::Site;

/// Set by the component's `init` if the coll can run, and emptied by `close`. Open MPI frees the communicators before
/// it calls `close`.
pub static COLL: Global<Coll> = Global::new();

#[inline(always)]
pub fn coll() -> &'static Coll {
    COLL.get().expect("a collective reached rsamsh's coll while that component was not running")
}

#[derive(Default)]
struct Queues {
    /// The queue for each purpose that has just one.
    lasting: [Option<QueueId>; Purpose::Persistent as usize],
    /// How many persistent requests the communicator has had.
    persistent: u32,
}

/// What a communicator keeps for its collectives. Each part is made by the first call that needs it.
pub struct CommState {
    /// This holds `None` if all collectives are left to Open MPI.
    site: OnceLock<Option<Arc<Site>>>,
    pub blocking: OptionalLock<Option<Channel>>,
    queues: OptionalLock<Queues>,
    edges: OnceLock<Edges>,
    turns: OnceLock<SharedTurns>,
    /// The communicator lasts until MPI ends.
    is_predefined: bool,
}

impl CommState {
    pub fn new(coll: &Coll, communicator: Communicator) -> Self {
        Self {
            site: OnceLock::new(),
            blocking: OptionalLock::new(coll.runtime.threading, None),
            queues: OptionalLock::new(coll.runtime.threading, Queues::default()),
            edges: OnceLock::new(),
            turns: OnceLock::new(),
            is_predefined: communicator.is_predefined(),
        }
    }
}

/// Frees a communicator's state when its module is destroyed.
///
/// # Safety
/// `state` must be the box that `query` stored in the module, and must not be used again.
pub unsafe extern "C" fn drop_state(state: *mut c_void) {
    // SAFETY: `query` made `state` with `Box::into_raw`, and the module's destructor passes it here exactly once.
    let state = unsafe { Box::from_raw(state.cast::<CommState>()) };
    // A communicator that a request has kept beyond the component's end has nothing left to give its boards back to.
    let Some(coll) = COLL.get() else { return std::mem::forget(state) };
    if state.is_predefined {
        // Open MPI 4.1 destroys the communicators before it removes any process from the PML, which also does this.
        coll.runtime.finish_background_work();
    }
    let queues = state.queues.lock().lasting;
    queues.into_iter().flatten().for_each(|queue| coll.engine.remove_queue(queue));
}

/// The communicator of the call that Open MPI is making, and our module for it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub communicator: Communicator,
    module: *mut rsamsh_coll_module_t,
    pub state: &'a CommState,
}

impl<'a> Target<'a> {
    /// # Safety
    /// The arguments must be those of a call from Open MPI to one of our entry points, and `'a` must end with it.
    #[inline(always)]
    pub unsafe fn new(communicator: *mut Comm, module: *mut Module) -> Self {
        let module = module.cast::<rsamsh_coll_module_t>();
        // SAFETY: `query` made `module` and stored a `CommState` in it, and Open MPI keeps both alive during the call.
        unsafe {
            Self {
                communicator: Communicator::from_raw(communicator),
                module,
                state: &*(*module).state.cast(),
            }
        }
    }

    /// Where the ranks run, or `None` if their collectives are left to Open MPI.
    pub fn site(self) -> Option<&'a Arc<Site>> {
        let find = || {
            let site = coll().sites.find(&coll().runtime, self.communicator);
            // Calls that we pass on must bypass coll/han. It misplaces the blocks of gathers and scatters, and crashes
            // below another module if the hosts have unequal numbers of ranks.
            // SAFETY: the module is ours and enabled, and every call gets here before it uses the previous functions.
            unsafe {
                rsamsh_coll_settle_han(self.module, self.communicator.as_ptr(), site.is_some())
            };
            site
        };
        self.state.site.get_or_init(find).as_ref()
    }

    pub fn edges(self) -> &'a Edges {
        self.state.edges.get_or_init(|| Edges::of(self.communicator))
    }

    pub fn turns(self) -> &'a SharedTurns {
        self.state.turns.get_or_init(SharedTurns::default)
    }

    /// A new channel that follows `earlier` ones for `purpose`, or `None` if the collectives are left to Open MPI.
    #[cold]
    pub fn channel(self, purpose: Purpose, earlier: u32) -> Option<Channel> {
        Some(Channel::new(coll(), self.communicator, self.site()?.clone(), purpose, earlier))
    }

    /// The queue for `purpose`. A persistent request gets a new one, which it must remove again.
    pub fn queue(self, purpose: Purpose) -> QueueId {
        let add = |earlier| {
            let channel = self
                .channel(purpose, earlier)
                .expect("a communicator of Open MPI's was given a queue");
            coll().engine.add_queue(&coll().runtime, channel)
        };
        let Queues { lasting, persistent } = &mut *self.state.queues.lock();
        match lasting.get_mut(purpose as usize) {
            Some(queue) => *queue.get_or_insert_with(|| add(0)),
            None => add(std::mem::replace(persistent, persistent.wrapping_add(1))),
        }
    }

    /// Leaves the call to the previous module, whose function `other` calls.
    #[inline(always)]
    pub fn pass_on(self, other: impl FnOnce(Collectives<'_>) -> c_int) -> c_int {
        COUNTS.raise(Counter::PassedCollectives, coll().runtime.threading.is_multiple());
        profile::note_left("collectives", || match self.site() {
            Some(_) => "they span hosts, and Open MPI's algorithm is the faster one there",
            None => "some of their ranks lack rsamsh's coll, or are in another job",
        });
        // SAFETY: Open MPI keeps the module and the previous ones enabled for this communicator during the call.
        other(unsafe { Collectives::new(self.communicator, &raw const (*self.module).previous) })
    }
}
