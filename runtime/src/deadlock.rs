//! Finds out, for a job that nobody is watching, whether all its ranks wait for each other. Every rank must be waiting
//! for that, so only the first looks, between two polls of its own wait.

use config::{OnDeadlock, PREFIX};
use opal::output::say;
use opal::process::Proc;
use status::{Elapsed, FIRST_NOTE, Look, Place, Report, Sighting, Status};

use crate::core::Runtime;

#[derive(Default)]
pub struct Lookout {
    /// The rank that was last found not to be waiting. It is looked at first, so that a long computation costs the
    /// waiting rank one look and not one for each rank.
    blocker: u32,
    /// An earlier look, in which every rank seemed to be waiting.
    first: Option<Look>,
    is_reported: bool,
}

impl Runtime {
    fn place_of(&self, rank: u32) -> Option<Place> {
        self.known_neighbour(Proc::own().name().with_rank(rank))?.facts.status_file()
    }

    /// Takes a further look, if this rank's own `status` gives cause to, and reports a deadlock once it is certain.
    pub(crate) fn look_for_deadlock(
        &self,
        lookout: &mut Lookout,
        Status { identity, stall }: &Status,
    ) {
        let (now, after) = (shm::coarse_time(), self.settings.deadlock_after);
        let is_due = identity.rank == 0
            && self.settings.deadlock != OnDeadlock::Off
            && !lookout.is_reported
            && identity.neighbours.0.len() == identity.size as usize
            && stall.quiet_since + after <= now
            && stall.waits.iter().all(|wait| wait.blocks);
        let has_waited = |sighting: &Sighting| {
            sighting.may_be_waiting() && sighting.status.stall.stuck_since() + after <= now
        };
        let seems_stuck =
            |rank| self.place_of(rank).and_then(Sighting::of).is_some_and(|it| has_waited(&it));
        if !is_due || !seems_stuck(lookout.blocker) {
            lookout.first = None;
            return;
        } else if lookout.first.as_ref().is_some_and(|first| now < first.time + FIRST_NOTE) {
            return;
        }
        let look =
            Look::at(identity.job, (0..identity.size).filter_map(|rank| self.place_of(rank)));
        if let Some(rank) =
            (0..identity.size).find(|rank| !look.ranks.get(rank).is_some_and(has_waited))
        {
            (lookout.blocker, lookout.first) = (rank, None);
            return;
        }
        let picture = lookout.first.as_ref().map(|first| look.since(first));
        lookout.first = Some(look);
        let Some(picture) = picture.filter(|picture| picture.is_deadlock()) else { return };
        lookout.is_reported = true;
        let ending = match self.settings.deadlock {
            OnDeadlock::Abort => format!("The job ends, since {PREFIX}deadlock is abort."),
            _ => {
                format!("The job stays, for a debugger; --mca {PREFIX}deadlock abort would end it.")
            }
        };
        let report = Report { picture: &picture, is_full: false };
        say(format_args!("this job has been stuck for over {}:\n{report}{ending}", Elapsed(after)));
        if self.settings.deadlock == OnDeadlock::Abort {
            opal::selection::end_job();
        }
    }
}
