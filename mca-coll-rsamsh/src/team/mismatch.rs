//! Telling the user that the ranks have made different calls.

use std::ffi::c_int;
use std::fmt::Display;

use opal::output::say;
use opal_sys::RSAMSH_ERR_NOT_SAME;

use super::{MISMATCH, Team};
use crate::board::RECORDS;
use crate::call::Record;

impl Team {
    /// Whether `member` has gone past this step, or has entered this call with other arguments.
    #[cold]
    pub(super) fn is_elsewhere(&self, member: usize) -> bool {
        let (board, history) = (&self.members[member].board, self.history.get());
        board.has_finished(self.step.get())
            || board.call(history.number).is_some_and(|theirs| theirs.check() != history.check)
    }

    /// Says once in each call how this rank's call with that number differs from that of `member`.
    fn report(&self, number: u64, own: impl Display, member: usize, theirs: impl Display) {
        if self.reported.replace(self.history.get().number) != self.history.get().number {
            let [rank, other] = [self.rank, member].map(|member| self.members[member].rank);
            say(format_args!(
                "error: mismatched collectives on communicator {}: in collective {number}, rank {rank} called {own}, \
                 but rank {other} called {theirs}; all ranks must make the same collective calls in the same order",
                self.context,
            ));
        }
    }

    fn own_call(&self, number: u64) -> Record {
        self.board().call(number).expect("a board tells of its latest calls")
    }

    /// Names the first of the latest calls in which `member` differs, and returns the error.
    #[cold]
    pub(super) fn report_mismatch(&self, member: usize) -> c_int {
        let (board, latest) = (&self.members[member].board, self.history.get().number);
        let pair = |number| Some((number, self.own_call(number), board.call(number)?));
        let mut pairs = (latest.saturating_sub(RECORDS) + 1..=latest).filter_map(pair);
        if let Some((number, own, theirs)) =
            pairs.find(|(_, own, theirs)| !own.is_alike_but_for_length(*theirs))
        {
            self.report(number, own, member, theirs);
            return RSAMSH_ERR_NOT_SAME;
        }
        let own = self.own_call(latest);
        match board.call(latest) {
            Some(theirs) if theirs.0[2] != own.0[2] => self.report(latest, own, member, theirs),
            Some(theirs) if theirs.check() == own.check() => {
                self.report(latest, own, member, format_args!("{theirs} and gave it no bytes"));
            }
            Some(theirs) => {
                self.report(
                    latest,
                    own,
                    member,
                    format_args!("{theirs} after an earlier call that differed"),
                );
                return RSAMSH_ERR_NOT_SAME;
            }
            None => {
                self.report(latest, own, member, "another, and has gone on");
                return RSAMSH_ERR_NOT_SAME;
            }
        }
        MISMATCH
    }

    /// Checks that the bytes that `member` has yet to give this rank are those that this has room for.
    #[inline(always)]
    pub fn check_length(&self, member: usize, given: usize, room: usize) -> super::Result {
        if given == room { Ok(()) } else { self.report_length(member, given, room) }
    }

    #[cold]
    fn report_length(&self, member: usize, given: usize, room: usize) -> super::Result {
        if given < room && self.kind.get().allows_short() {
            return Ok(());
        }
        let number = self.history.get().number;
        let call = self.own_call(number);
        self.report(
            number,
            format_args!("{call} to receive {room} bytes"),
            member,
            format_args!("{call} to send {given}"),
        );
        Err(MISMATCH)
    }
}
