//! Any collective as a value, and the choice of how it runs. Every choice rests only on what MPI makes equal on all
//! ranks, so they all choose alike.

use policy::tuning::{self, STEP_MAX};

use crate::by_messages::ByMessages;
use crate::call::{CallKind, Entry};
use crate::data::{Block, Combine};
use crate::fault::Result;
use crate::layout::{Layout, Shape};
use crate::leaders::Leaders;
use crate::network::Network;
use crate::reduction::{Goal, Reduction, Within};
use crate::steps::{STEPS_AHEAD, Steps, longest_share};
use crate::transfer::{Pattern, Transfer};
use crate::two_level::TwoLevel;
use crate::{blocking, resumable};

/// How a schedule is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The call waits wherever the schedule does.
    Blocking,
    /// The schedule stops where it has to wait, and later MPI calls resume it. Those may be far apart.
    Resumed,
}

/// One rank's part in a collective. It can be run any number of times, and reads its buffers anew each time.
pub enum Collective<B: Block, C> {
    Barrier,
    /// `is_announced` is set by a run whose steps have left the data to a message.
    Broadcast {
        buffer: B,
        root: usize,
        is_announced: bool,
    },
    Transfer(Box<Transfer<B>>),
    Reduction(Reduction<B, C>),
}

impl<B: Block, C: Combine> Collective<B, C> {
    /// The length of the longest block in a call of `kind`, if all ranks know it.
    pub fn common_len(&self, kind: CallKind) -> Option<usize> {
        match self {
            Self::Barrier => Some(0),
            Self::Broadcast { buffer, .. } => Some(buffer.packed_len()),
            Self::Reduction(reduction) => Some(reduction.input.packed_len()),
            Self::Transfer(transfer) => {
                let mut lengths = transfer
                    .sends
                    .iter()
                    .chain(&transfer.receives)
                    .map(|(_, block)| block.packed_len());
                match kind {
                    CallKind::Allgatherv => lengths.max(),
                    CallKind::Gather
                    | CallKind::Scatter
                    | CallKind::Allgather
                    | CallKind::Alltoall => lengths.next(),
                    _ => None,
                }
            }
        }
    }

    /// Whether the call goes through the steps of each host's team, and so gains by their shared memory.
    ///
    /// A step needs its writer to be in MPI. So data that a request only moves goes in whole messages if it might take
    /// more steps than its start can publish. Its receivers can fetch those while the sender computes.
    #[inline(always)]
    pub fn uses_teams(&self, kind: CallKind, mode: Mode, layout: &Layout) -> bool {
        let is_local = layout.hosts.is_none();
        let fits =
            |most| mode == Mode::Blocking || self.common_len(kind).is_some_and(|len| len <= most);
        // A writer that has nothing to read can publish several steps at once.
        let steps = if kind.is_one_way() { STEPS_AHEAD } else { 1 };
        match self {
            Self::Barrier => true,
            Self::Broadcast { .. } => !is_local || fits(steps * STEP_MAX),
            Self::Transfer(transfer) if is_local => match transfer.pattern {
                Pattern::Gather(_) => fits(steps * STEP_MAX),
                Pattern::Personal => fits(steps * layout.team.longest_share),
                Pattern::InPlace => true,
                Pattern::Neighbours => false,
            },
            Self::Transfer(_) => {
                let (ranks, hosts) = (layout.size(), layout.host_count());
                let gains = |len| {
                    mode == Mode::Blocking
                        || policy::allgathers_in_two_levels(len * ranks, ranks, hosts)
                };
                kind == CallKind::Allgather && self.common_len(kind).is_some_and(gains)
            }
            Self::Reduction(reduction) if is_local => reduction.fits_steps(&layout.team),
            Self::Reduction(Reduction { combiner, goal, .. }) => {
                let is_in_order = layout.hosts.as_ref().is_some_and(|hosts| hosts.is_in_order);
                // The bound on an element holds for a team of any size.
                combiner.unit() <= longest_share(usize::from(u16::MAX))
                    && match goal {
                        Goal::Whole(_) => combiner.is_commutative() || is_in_order,
                        Goal::Scattered(_) => combiner.is_commutative(),
                        Goal::Prefix { .. } => false,
                    }
            }
        }
    }

    fn is_long(&self, kind: CallKind) -> bool {
        self.common_len(kind).is_some_and(|len| len >= tuning::TEAM_AT_ONCE_MIN)
    }

    /// Whether it pays to set up a team's shared memory, judged at this call, which `earlier` calls have gone before. A
    /// brief communicator is spared it.
    pub fn pays_for_team(&self, kind: CallKind, layout: &Layout, earlier: u64) -> bool {
        let members = layout.team.size();
        members > 1
            && (earlier >= tuning::CALLS_BEFORE_TEAM
                || self.is_long(kind)
                || (kind.joins_all_pairs() && members > tuning::TREE_RADIX))
    }

    /// Whether no program can count on leaving this call before the other ranks have entered it: the call waits for them
    /// anyway, or is too long for any MPI to buffer and cannot be fetched in a whole message either.
    pub fn may_wait_for_all(&self, kind: CallKind, mode: Mode) -> bool {
        kind.waits_for_all()
            || (self.is_long(kind)
                && (mode == Mode::Blocking || matches!(self, Self::Reduction(_))))
    }

    /// Runs the call `entry`, through the team's `shared` memory if the call [uses teams](Self::uses_teams) and there is
    /// any, and else by messages alone.
    pub async fn run_on(
        &mut self,
        mode: Mode,
        layout: &Layout,
        shared: Option<&mut impl Steps>,
        network: &impl Network<Block = B>,
        entry: Entry,
    ) -> Result {
        let uses_teams = self.uses_teams(entry.kind, mode, layout);
        match (shared.filter(|_| uses_teams), &layout.hosts, &mut *self) {
            (Some(steps), None, Self::Transfer(transfer)) if mode == Mode::Blocking => {
                let outcome = resumable::transfer(steps, &layout.team, transfer, true).await;
                outcome.and(resumable::transfer_announced(network, entry, layout, transfer).await)
            }
            (Some(steps), None, Self::Broadcast { buffer, root, is_announced })
                if mode == Mode::Blocking =>
            {
                let outcome =
                    resumable::broadcast(steps, &layout.team, *buffer, *root, true, is_announced)
                        .await;
                if !*is_announced {
                    return outcome;
                }
                outcome.and(
                    resumable::broadcast_directly(network, entry, &layout.team, *buffer, *root)
                        .await,
                )
            }
            (Some(steps), None, _) => self.run(steps, &layout.team).await,
            (Some(steps), Some(_), _) => {
                Box::pin(self.run_across(layout, steps, network, entry)).await
            }
            (None, Some(_), call)
                if uses_teams
                    || matches!(call, Self::Reduction(Reduction { goal: Goal::Whole(_), .. })) =>
            {
                let layout = if uses_teams { layout } else { layout.apart() };
                let steps = &mut ByMessages::new(network, &layout.team, entry);
                Box::pin(self.run_across(layout, steps, network, entry)).await
            }
            (None, _, Self::Transfer(transfer)) if transfer.pattern != Pattern::InPlace => {
                resumable::transfer_directly(network, entry, layout, transfer).await
            }
            (None, _, Self::Broadcast { buffer, root, .. })
                if policy::is_broadcast_whole(buffer.packed_len()) =>
            {
                resumable::broadcast_directly(network, entry, &layout.team, *buffer, *root).await
            }
            (None, ..) => {
                self.run(&mut ByMessages::new(network, layout.whole(), entry), layout.whole()).await
            }
        }
    }

    /// Runs the call on a communicator whose ranks are the members of `team`.
    async fn run(&mut self, steps: &mut impl Steps, team: &Shape) -> Result {
        match self {
            Self::Barrier => resumable::barrier(steps, team).await,
            Self::Broadcast { buffer, root, is_announced } => {
                resumable::broadcast(steps, team, *buffer, *root, false, is_announced).await
            }
            Self::Transfer(transfer) => resumable::transfer(steps, team, transfer, false).await,
            Self::Reduction(reduction) => match reduction.values() {
                Some(values) => resumable::reduction(steps, team, values, &reduction.goal).await,
                None => {
                    Box::pin(reduction.run_in_segments(&mut Within(steps, team), team.size())).await
                }
            },
        }
    }

    /// Like [`Self::run_on`] for a blocking call in the shared memory of the only team. Returns `None`, with nothing
    /// done, if the call is a reduction that needs segments or messages. Otherwise `begin` gives the steps, and the
    /// caller must then [send what they have announced](Self::send_announced).
    #[inline(always)]
    pub fn run_to_end<'a, S: Steps + 'a>(
        &mut self,
        team: &Shape,
        begin: impl FnOnce() -> &'a mut S,
    ) -> Option<Result> {
        // All gathers, scatters and all-to-alls share one copy of their code.
        #[inline(never)]
        fn move_blocks<B: Block>(
            steps: &mut impl Steps,
            team: &Shape,
            transfer: &mut Transfer<B>,
        ) -> Result {
            blocking::transfer(steps, team, transfer, true)
        }

        Some(match self {
            Self::Barrier => blocking::barrier(begin(), team),
            Self::Broadcast { buffer, root, is_announced } => {
                blocking::broadcast(begin(), team, *buffer, *root, true, is_announced)
            }
            Self::Transfer(transfer) => move_blocks(begin(), team, transfer),
            Self::Reduction(reduction) => {
                let values = reduction.values().filter(|_| reduction.fits_steps(team))?;
                blocking::reduction(begin(), team, values, &reduction.goal)
            }
        })
    }

    /// Whether the steps have left data that must still go as messages.
    #[inline(always)]
    pub fn has_announced(&self) -> bool {
        match self {
            Self::Broadcast { is_announced, .. } => *is_announced,
            Self::Transfer(transfer) => !transfer.cursors.announcers.is_empty(),
            _ => false,
        }
    }

    /// The end of a blocking call that [has announced](Self::has_announced) long data.
    pub fn send_announced(
        &mut self,
        layout: &Layout,
        network: &impl Network<Block = B>,
        entry: Entry,
    ) -> Result {
        match self {
            Self::Broadcast { buffer, root, .. } => {
                blocking::broadcast_directly(network, entry, &layout.team, *buffer, *root)
            }
            Self::Transfer(transfer) => {
                blocking::transfer_announced(network, entry, layout, transfer)
            }
            _ => Ok(()),
        }
    }

    async fn run_across(
        &self,
        layout: &Layout,
        steps: &mut impl Steps,
        network: &impl Network<Block = B>,
        entry: Entry,
    ) -> Result {
        let hosts = layout.hosts.as_ref().expect("a two-level collective was started on one host");
        let mut levels = TwoLevel {
            steps,
            team: &layout.team,
            leaders: Leaders { network, entry, hosts, member: layout.team.own },
        };
        match self {
            Self::Barrier => levels.barrier().await,
            Self::Broadcast { buffer, root, .. } => levels.broadcast(*buffer, *root).await,
            Self::Transfer(transfer) => levels.allgather(transfer).await,
            Self::Reduction(reduction) => {
                reduction.run_in_segments(&mut levels, layout.size()).await
            }
        }
    }
}

impl<B: Block> Transfer<B> {
    /// Like [`Collective::run_on`] for a blocking neighbourhood collective.
    pub fn run_to_end(
        &self,
        layout: &Layout,
        network: &impl Network<Block = B>,
        entry: Entry,
    ) -> Result {
        blocking::transfer_directly(network, entry, layout, self)
    }
}
