//! Reports to the user that the ranks of a team have made different collective calls.

use std::fmt::Display;

use schedules::Fault;

use super::Team;
use crate::board::RECORDS;

impl Team {
    /// Whether `member` has moved past the current step, or has entered this call with other arguments. In either case,
    /// waiting longer for its step is useless.
    #[cold]
    pub(super) fn is_elsewhere(&self, member: usize) -> bool {
        let (board, own) = (&self.members[member].board, self.entry.record);
        board.has_finished(self.step)
            || board.call(own.number()).is_some_and(|theirs| theirs.check() != own.check())
    }

    /// Fails the current collective, because in the collective `number` this rank called `own` and `member` called
    /// `theirs`.
    fn fail(
        &self,
        fault: Fault,
        number: u64,
        own: &dyn Display,
        member: usize,
        theirs: &dyn Display,
    ) {
        self.reporter.report(self.entry, number, own, self.members[member].rank, theirs);
        self.outcome.set(self.outcome.get().and(Err(fault)));
        self.needs_cleanup.set(true);
    }

    /// Stops the current collective, and reports the earliest of the last `RECORDS` calls in which `member` differs
    /// from this rank.
    #[cold]
    pub(super) fn stop_for(&self, member: usize) {
        self.has_stopped.set(true);
        let (board, own) = (&self.members[member].board, self.entry.record);
        let pair = |number| Some((self.board().call(number)?, board.call(number)?));
        let mut pairs = (own.number().saturating_sub(RECORDS) + 1..=own.number()).filter_map(pair);
        if let Some((own, theirs)) = pairs.find(|(own, theirs)| own.signature != theirs.signature) {
            return self.fail(Fault::Call, own.number(), &own, member, &theirs);
        }
        let (fault, theirs) = match board.call(own.number()) {
            Some(theirs) if theirs.check() == own.check() => {
                (Fault::Length, format!("{theirs} and gave it no bytes"))
            }
            Some(theirs) => own.describe_other(theirs),
            None => (Fault::Call, "another, and has gone on".to_owned()),
        };
        self.fail(fault, own.number(), &own, member, &theirs);
    }

    /// Fails the current collective, unless its kind lets `member` send fewer bytes than are `expected`.
    #[cold]
    pub(super) fn report_length(&self, member: usize, sent: usize, expected: usize) {
        if !(self.has_stopped.get() || sent < expected && self.entry.kind.allows_short()) {
            let [own, theirs] = self.entry.describe_lengths(expected, &sent);
            self.fail(Fault::Length, self.entry.record.number(), &own, member, &theirs);
        }
    }
}
