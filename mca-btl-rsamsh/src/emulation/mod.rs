//! Put, get and atomics over any BTL that can send, for an Open MPI that has rsamsh built in.
//!
//! Open MPI may call in from several threads, and a BTL may deliver a message from inside a send. So
//! nothing waits for a lock: what finds one taken is queued for progress. Completions are called only from
//! there, since they may spin on progress, which a BTL's own callback must not do.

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

/// Longer transfers are never refused, as not every caller would retry them.
const LONGEST_REFUSED: usize = 64 * 1024;

type Operation = Trusted<Completion<BtlRoute>>;
type Issuer = Origin<Links, (), Operation>;

/// The target's side of the emulation, which serves other ranks' requests.
struct Server {
    target: Target<Links, (), AddressSpace>,
    puts: Puts,
}

enum Queued {
    Operation(Operation),
    Message(BtlRoute, u8, Vec<u8>),
}

pub struct Emulation {
    origin: Mutex<Issuer>,
    target: Mutex<Server>,
    queued: Mutex<VecDeque<Queued>>,
    is_busy: AtomicBool,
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

    /// Whether operations can go over `route` as messages.
    pub fn can_use(route: BtlRoute) -> bool {
        channel::chunk(route).is_some()
    }

    /// Starts an operation, unless too many are under way.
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

    pub fn receive(&self, route: BtlRoute, tag: u8, bytes: Source<'_>) {
        if !self.try_receive(route, tag, bytes) {
            let mut copy = Vec::new();
            bytes.append_to(&mut copy);
            lock(&self.queued).push_back(Queued::Message(route, tag, copy));
        }
        self.is_busy.store(true, SeqCst);
    }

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
            // This may be the last progress before the rank goes back to its own work.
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

    /// Returns how much happened.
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
        // A completion may call progress, which must then find the rest.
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

/// Hands each message in `bytes` to `read`, and returns whether all made sense.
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

/// Returns whether the reply made sense. If not, the link's operations fail, since one of them may never
/// get another.
fn read_reply(origin: &mut Issuer, header: Header, bytes: Source<'_>) -> bool {
    let Some(from) = origin.outlet().numbered(header.link) else { return false };
    let is_valid =
        header.kind != REFUSAL && origin.deliver(Message { from, tag: header.kind, bytes });
    if !is_valid {
        origin.forget(from);
    }
    is_valid
}

/// Returns whether the request made sense. If not, its origin is told.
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
