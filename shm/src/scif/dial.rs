//! Connecting to a peer over SCIF. A connect blocks until the peer's service thread accepts, so it runs on a thread of
//! its own. Otherwise two service threads that dialled each other would deadlock.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use zerocopy::{FromZeros, IntoBytes};

use super::stream::{Greeting, Hello, Signal};
use crate::error::{Context, Error};
use crate::os::scif::{Calls, ScifEndpoint};
use crate::os::thread::spawn_masked;
use crate::{Address, Unreachable};

/// How often a refused connect is tried, about 1.3 s in all. SCIF gives the same refusal for a full listen queue as for
/// a port that nobody listens on.
const TRIES: u32 = 20;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// The longest wait for a probe's answer, since the port may belong to an unrelated process that never answers.
const LONGEST_PROBE: Duration = Duration::from_secs(5);

/// Connects to the process at `to` on a new thread, which calls `done` with the outcome.
pub fn dial(
    calls: &Arc<Calls>,
    to: Address,
    timeout: Duration,
    done: impl FnOnce(Result<ScifEndpoint, Error>) + Send + 'static,
) -> Result<(), Error> {
    let (calls, deadline) = (Arc::clone(calls), Instant::now() + timeout);
    let work = move || {
        let mut pauses = (0..TRIES - 1).map(|tried| LONGEST_PAUSE.min(FIRST_PAUSE * (1 << tried)));
        loop {
            match (reach(&calls, &to, deadline), pauses.next()) {
                (Err(Error::Refused), Some(pause)) => std::thread::sleep(pause),
                (outcome, _) => return done(outcome),
            }
        }
    };
    spawn_masked("rsamsh-dial", work).map(drop).trying_to("start a thread")
}

/// Checks with one connect that `to` is on this machine. The address alone cannot tell, since another machine may use
/// the same SCIF node and port numbers.
pub fn probe(
    calls: &Arc<Calls>,
    from: Address,
    to: Address,
    timeout: Duration,
) -> Result<(), Unreachable> {
    let (calls, timeout) = (Arc::clone(calls), timeout.min(LONGEST_PROBE));
    let (deadline, (verdict, verdicts)) = (Instant::now() + timeout, crossbeam_channel::bounded(1));
    let ask = move || {
        let (endpoint, mut answer) = (reach(&calls, &to, deadline).ok()?, [0]);
        endpoint
            .send_all(Greeting { from, token: to.token, ..Greeting::new_zeroed() }.as_bytes())
            .ok()?;
        receive_all(&endpoint, &mut answer, deadline)
            .ok()
            .filter(|()| answer == [Signal::Ready as u8])
    };
    // If the thread cannot start, `verdict` is dropped, and `recv_timeout` below fails at once.
    let _ = spawn_masked("rsamsh-dial", move || _ = verdict.send(ask()));
    match verdicts.recv_timeout(timeout) {
        Ok(Some(())) => Ok(()),
        Ok(None) if Instant::now() < deadline => Err(Unreachable::Host),
        _ => Err(Unreachable::Unanswered),
    }
}

/// Connects to the port of `to`, and checks from the [`Hello`] that the listener really is that process.
fn reach(calls: &Arc<Calls>, to: &Address, deadline: Instant) -> Result<ScifEndpoint, Error> {
    let (endpoint, mut hello) =
        (ScifEndpoint::open(calls).trying_to("open a SCIF endpoint")?, Hello::new_zeroed());
    match endpoint
        .connect(to.scif)
        .and_then(|()| receive_all(&endpoint, hello.as_mut_bytes(), deadline))
    {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            return Err(Error::Refused);
        }
        Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Err(Error::Absent),
        outcome => outcome.trying_to("connect to it over SCIF")?,
    }
    Address::check_version(hello.as_bytes())?;
    if hello.name == to.name { Ok(endpoint) } else { Err(Error::Absent) }
}

fn receive_all(endpoint: &ScifEndpoint, mut bytes: &mut [u8], deadline: Instant) -> io::Result<()> {
    while !bytes.is_empty() {
        let left =
            deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        // The result of `poll` is ignored, since `receive` reports any error and the loop checks the deadline.
        let _ = poll(&mut [PollFd::new(endpoint, PollFlags::IN)], left.try_into().ok().as_ref());
        let received = endpoint.receive(bytes)?;
        bytes = &mut bytes[received..];
    }
    Ok(())
}
