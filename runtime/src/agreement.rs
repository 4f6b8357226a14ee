//! How the ranks of a communicator agree to make a window. Either all of them go ahead, or all leave the
//! work to Open MPI's next component, since one rank cannot use rsamsh's while another does not.

use std::borrow::Borrow;
use std::ffi::c_int;

use config::Diagnosis;
use opal::collectives::Collectives;
use opal::output::{diagnose, explain};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One agreement among the ranks of a communicator. It takes one round or several, each an allgather of Open MPI's.
#[derive(Clone, Copy)]
pub struct Agreement<'a> {
    /// The collectives that carry the rounds.
    pub collectives: Collectives<'a>,
    /// What happens if the ranks do not agree, for the verbose output: "leaves a window to another osc".
    pub fallback: &'a str,
}

/// What one rank contributes to a round.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C, packed)]
struct Ballot<T> {
    info: T,
    /// 1 if the rank can go ahead, and else 0.
    is_ready: u8,
}

impl Agreement<'_> {
    /// Gives every rank the `info` of all, in rank order, or `None` if any rank has none to give. All ranks get the same
    /// answer. The error is one of Open MPI's.
    pub fn exchange<T>(self, info: Option<T>) -> Result<Option<Vec<T>>, c_int>
    where
        T: Copy + FromBytes + Immutable + IntoBytes,
    {
        let is_ready = u8::from(info.is_some());
        let own = Ballot { info: info.unwrap_or_else(T::new_zeroed), is_ready };
        let ballots = self.collectives.allgather(&own)?;
        let is_agreed = ballots.iter().all(|ballot| ballot.is_ready != 0);
        Ok(is_agreed.then(|| ballots.iter().map(|ballot| ballot.info).collect()))
    }

    /// Returns `prepared` if every rank has its own, and else `None` on all ranks. The error is one of Open MPI's.
    pub fn confirm<T>(self, prepared: Option<T>) -> Result<Option<T>, c_int> {
        Ok(self.exchange(prepared.as_ref().map(|_| ()))?.and(prepared))
    }

    /// The value of a step that this rank takes alone. If the step failed, the verbose output gives the cause, and
    /// the caller passes the `None` to the next round.
    pub fn or_explain<T>(self, outcome: Result<T, impl Borrow<shm::Error>>) -> Option<T> {
        let tell = |why: &shm::Error| {
            explain(format_args!("{}: {}", self.fallback, diagnose(&Diagnosis::from(why))))
        };
        outcome.inspect_err(|why| tell(why.borrow())).ok()
    }
}
