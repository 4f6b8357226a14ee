//! Emulates put, get and atomics with messages over any BTL that can send, in an Open MPI that has rsamsh built in.
//!
//! Open MPI may call in from several threads, and a BTL may deliver a message from inside a send. So no call waits for
//! the origin's or the target's lock: work that finds it taken is queued for progress. Completion callbacks run only
//! from progress, since they may spin on progress themselves, which is forbidden inside a BTL's receive callback.

mod channel;
mod header;
mod puts;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, Once};

use config::{Counter, Settings};
use engine::{AddressSpace, Fault, Kind, Origin, Outlet, Target, Task, Trusted};
use opal::btl::completion::Completion;
use opal::btl::route::{BtlRoute, InPlace};
use opal::output::say;
use opal_sys::{MCA_BTL_BASE_TAG_RDMA, MCA_BTL_BASE_TAG_RDMA_RESP};
use runtime::COUNTS;
use shm::{Message, Source, lock};

use channel::Links;
use header::{Header, REFUSAL};
use puts::Puts;

/// A crowded origin refuses only transfers of up to this many bytes, since not every caller in Open MPI retries a
/// longer one.
const LONGEST_REFUSED: usize = 64 * 1024;

type Operation = Trusted<Completion<BtlRoute>>;
type Issuer = Origin<Links, (), Operation>;

/// The target's side of the emulation, which serves other ranks' requests.
struct Server {
    target: Target<Links, (), AddressSpace>,
    puts: Puts,
}

/// Work that found its lock taken, and waits for the next progress.
enum Queued {
    Operation(Operation),
    Message(BtlRoute, u8, Vec<u8>),
}

pub struct Emulation {
    origin: Mutex<Issuer>,
    target: Mutex<Server>,
    queued: Mutex<VecDeque<Queued>>,
    /// Set whenever progress may have work, so that an idle call costs one load.
    is_busy: AtomicBool,
    /// Limits the error about an invalid message to one line for each process.
    invalid_message_error: Once,
}

impl Emulation {
    pub fn new(memory: AddressSpace, in_place: InPlace) -> Self {
        let settings = Settings::default();
        let target =
            Target::new(&settings, (), Links::new(MCA_BTL_BASE_TAG_RDMA_RESP, in_place), memory);
        Self {
            origin: Mutex::new(Origin::new(
                &settings,
                Links::new(MCA_BTL_BASE_TAG_RDMA, in_place),
                (),
            )),
            target: Mutex::new(Server { target, puts: Puts::default() }),
            queued: Mutex::default(),
            is_busy: AtomicBool::new(false),
            invalid_message_error: Once::new(),
        }
    }

    /// Whether the BTL of `route` can send messages that are long enough for the emulation.
    pub fn can_use(route: BtlRoute) -> bool {
        channel::chunk(route).is_some()
    }

    /// Starts or queues `task`. Returns false if too many operations are under way, in which case Open MPI retries it.
    pub fn start(&self, task: Operation) -> bool {
        let counter = match task.request().kind {
            Kind::Put => Counter::EmulatedPuts,
            Kind::Get => Counter::EmulatedGets,
            _ => Counter::EmulatedAtomics,
        };
        match self.origin.try_lock() {
            Ok(origin) if origin.is_crowded() && task.request().len <= LONGEST_REFUSED => {
                return false;
            }
            Ok(mut origin) => issue(&mut origin, task),
            Err(_) => lock(&self.queued).push_back(Queued::Operation(task)),
        }
        COUNTS.add(counter, 1);
        self.is_busy.store(true, SeqCst);
        true
    }

    /// Handles a BTL message of requests or replies, or queues a copy if the lock for that is taken.
    pub fn receive(&self, route: BtlRoute, tag: u8, bytes: Source<'_>) {
        if !self.try_receive(route, tag, bytes) {
            let mut copy = Vec::new();
            bytes.append_to(&mut copy);
            lock(&self.queued).push_back(Queued::Message(route, tag, copy));
        }
        self.is_busy.store(true, SeqCst);
    }

    /// Handles a BTL message. Returns false, having done nothing, if the lock for that is taken.
    fn try_receive(&self, route: BtlRoute, tag: u8, bytes: Source<'_>) -> bool {
        let is_valid = if u32::from(tag) == MCA_BTL_BASE_TAG_RDMA_RESP {
            let Ok(mut origin) = self.origin.try_lock() else { return false };
            for_messages(bytes, |header, bytes| read_reply(&mut origin, header, bytes))
        } else {
            let Ok(mut server) = self.target.try_lock() else { return false };
            let is_valid = for_messages(bytes, |header, bytes| {
                COUNTS.raise_alone(Counter::EmulationServed);
                serve(&mut server, route, header, bytes)
            });
            // The replies are sent at once, since the rank may leave MPI after this callback and not run progress for
            // long.
            server.target.outlet().flush();
            is_valid
        };
        if !is_valid {
            self.invalid_message_error.call_once(|| {
                say(format_args!(
                    "error: a one-sided message over btl/{} made no sense to one of its ends; give all ranks the \
                     same build of Open MPI",
                    route.btl_name().to_string_lossy()
                ));
            });
        }
        true
    }

    /// Retries queued work, advances both sides, and runs the completions that are due. Returns how many events it
    /// handled.
    #[inline]
    pub fn progress(&self) -> usize {
        if !self.is_busy.load(Relaxed) || !self.is_busy.swap(false, SeqCst) {
            return 0;
        }
        let (mut events, mut is_idle) = (self.retry(), true);
        match self.target.try_lock() {
            Ok(mut server) => {
                events += server.target.work_off(true);
                is_idle &= server.target.is_idle();
            }
            Err(_) => is_idle = false,
        }
        if let Ok(mut origin) = self.origin.try_lock() {
            events += origin.progress();
            if events == 0
                && let Some(link) = origin.outlet().take_failed()
            {
                origin.forget(link);
            }
        }
        // Completions are taken one at a time with the lock released, since one may run progress, which must then find
        // the rest.
        while let Some((completion, outcome)) =
            self.origin.try_lock().ok().and_then(|mut origin| origin.take_completion())
        {
            self.is_busy.store(true, SeqCst);
            if let Err(fault) = outcome {
                let why = match fault {
                    Fault::Gone => {
                        "a message was lost or made no sense; check the network".to_owned()
                    }
                    _ => fault.to_string(),
                };
                let btl = completion.to.btl_name().to_string_lossy();
                say(format_args!("error: a one-sided operation over btl/{btl} failed: {why}"));
            }
            completion.call(outcome.is_ok());
            events += 1;
        }
        if !is_idle
            || !self.origin.try_lock().is_ok_and(|origin| origin.is_idle())
            || !lock(&self.queued).is_empty()
        {
            self.is_busy.store(true, SeqCst);
        }
        events
    }

    /// Retries the queued work in order, until a lock is taken again. Returns how many items were done.
    fn retry(&self) -> usize {
        let due = lock(&self.queued).len();
        for done in 0..due {
            let Some(next) = lock(&self.queued).pop_front() else { return done };
            let left = match next {
                Queued::Operation(task) => match self.origin.try_lock() {
                    Ok(mut origin) => {
                        issue(&mut origin, task);
                        continue;
                    }
                    Err(_) => Queued::Operation(task),
                },
                Queued::Message(route, tag, bytes)
                    if self.try_receive(route, tag, bytes.as_slice().into()) =>
                {
                    continue;
                }
                message => message,
            };
            lock(&self.queued).push_front(left);
            return done;
        }
        due
    }
}

/// Passes each message of the batch `bytes` to `read`. Returns whether every header parsed and `read` accepted every
/// message.
fn for_messages(mut bytes: Source<'_>, mut read: impl FnMut(Header, Source<'_>) -> bool) -> bool {
    let mut is_valid = true;
    while !bytes.is_empty() {
        let Some((header, message)) = Header::take(&mut bytes) else { return false };
        is_valid &= read(header, message);
    }
    is_valid
}

fn issue(origin: &mut Issuer, task: Operation) {
    let link = origin.outlet().find(task.token.to, None);
    origin.start(link, task);
}

/// Delivers a reply to the origin, and returns whether it was valid. If not, all of the link's operations fail, since
/// one of them would otherwise wait for ever.
fn read_reply(origin: &mut Issuer, header: Header, bytes: Source<'_>) -> bool {
    let Some(from) = origin.outlet().numbered(header.link) else { return false };
    let is_valid =
        header.kind != REFUSAL && origin.deliver(Message { from, tag: header.kind, bytes });
    if !is_valid {
        origin.forget(from);
    }
    is_valid
}

/// Delivers a request to the target, and returns whether it was valid. If not, the origin is sent a [`REFUSAL`].
fn serve(
    Server { target, puts }: &mut Server,
    route: BtlRoute,
    header: Header,
    bytes: Source<'_>,
) -> bool {
    let (from, mut is_valid) = (target.outlet().find(route, Some(header.link)), true);
    puts.admit(from, header, bytes, |tag, bytes| {
        is_valid &= target.deliver(Message { from, tag, bytes })
    });
    if !is_valid {
        target.notify(from, REFUSAL);
    }
    is_valid
}
