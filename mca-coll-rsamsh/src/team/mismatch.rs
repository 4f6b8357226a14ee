//! Reports to the user that the ranks of a team have made different collective calls.

use std::ffi::c_int;
use std::fmt::Display;

use opal::output::say;
use opal_sys::RSAMSH_ERR_NOT_SAME;

use super::Team;
use crate::board::RECORDS;
use crate::call::CallRecord;
use crate::error::{MISMATCH, Result};

impl Team {
    /// Whether `member` has moved past the current step, or has entered this call with other arguments. In either case,
    /// waiting longer for its step is useless.
    #[cold]
    pub(super) fn is_elsewhere(&self, member: usize) -> bool {
        let (board, history) = (&self.members[member].board, self.history.get());
        board.has_finished(self.step.get())
            || board.call(history.number).is_some_and(|theirs| theirs.check() != history.check)
    }

    /// Prints that in the collective `number` this rank called `own` and `member` called `theirs`. It prints at most
    /// once for each call, however many members differ.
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

    fn own_call(&self, number: u64) -> CallRecord {
        self.board()
            .call(number)
            .expect("this rank's record of a recent collective call has been overwritten")
    }

    /// Reports the earliest of the last `RECORDS` calls in which `member` differs from this rank. Returns
    /// `MPI_ERR_TRUNCATE` if only the lengths differ, and else `MPI_ERR_NOT_SAME`.
    #[cold]
    pub(super) fn report_mismatch(&self, member: usize) -> c_int {
        let (board, latest) = (&self.members[member].board, self.history.get().number);
        let pair = |number| Some((number, self.own_call(number), board.call(number)?));
        let mut pairs = (latest.saturating_sub(RECORDS) + 1..=latest).filter_map(pair);
        if let Some((number, own, theirs)) =
            pairs.find(|(_, own, theirs)| own.signature != theirs.signature)
        {
            self.report(number, own, member, theirs);
            return RSAMSH_ERR_NOT_SAME;
        }
        let own = self.own_call(latest);
        match board.call(latest) {
            Some(theirs) if theirs.len != own.len => self.report(latest, own, member, theirs),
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

    /// Checks that the `sent` bytes that `member` still has for this rank are as many as the `expected` bytes that
    /// remain of this rank's receive buffer.
    #[inline(always)]
    pub fn check_length(&self, member: usize, sent: usize, expected: usize) -> Result {
        if sent == expected { Ok(()) } else { self.report_length(member, sent, expected) }
    }

    #[cold]
    fn report_length(&self, member: usize, sent: usize, expected: usize) -> Result {
        if sent < expected && self.kind.get().allows_short() {
            return Ok(());
        }
        let number = self.history.get().number;
        let call = self.own_call(number);
        self.report(
            number,
            format_args!("{call} to receive {expected} bytes"),
            member,
            format_args!("{call} to send {sent}"),
        );
        Err(MISMATCH)
    }
}
