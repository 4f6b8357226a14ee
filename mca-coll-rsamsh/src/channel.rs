//! A channel runs a series of one communicator's collectives, one at a time and in the order of the calls.
//!
//! The blocking calls have one, and the non-blocking calls another, so neither kind waits for the other. Each
//! persistent request has its own, since MPI lets the ranks start those in any order.

use std::ffi::c_int;
use std::future::poll_fn;
use std::sync::Arc;

use config::Counter;
use opal::collectives::message::Tag;
use opal::communicator::Communicator;
use opal::retained::Retained;
use opal_sys::{OPAL_SUCCESS, RSAMSH_ERR_NOT_SAME, RSAMSH_ERR_TRUNCATE};
use policy::tuning;
use runtime::COUNTS;
use schedules::{Call, Entry, Fault, History, Mode, Result};

use crate::coll::{Coll, Collective};
use crate::forming::{self, Background};
use crate::messages::{Messages, Reporter};
use crate::site::Site;
use crate::team::Team;
use crate::waiting::poll_until;

/// Which of a communicator's collectives a channel runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Blocking,
    NonBlocking,
    /// The reductions by which Open MPI agrees on the context id of a new communicator.
    ContextIds,
    /// Those by which it then activates that communicator.
    Activations,
    /// The starts of one persistent request. This is listed last, since only it has several channels.
    Persistent,
}

impl Purpose {
    /// Whether the calls are Open MPI's own, and not the program's.
    pub fn makes_communicator(self) -> bool {
        matches!(self, Self::ContextIds | Self::Activations)
    }

    fn mode(self) -> Mode {
        if self == Self::Blocking { Mode::Blocking } else { Mode::Resumed }
    }
}

pub struct Channel {
    coll: &'static Coll,
    pub site: Arc<Site>,
    pub purpose: Purpose,
    /// Tells the channel's messages from those of the communicator's other channels.
    pub number: u32,
    reporter: Reporter,
    history: History,
    team: Option<Box<Team>>,
    formation: Formation,
}

/// How far a channel has got with its team. All members go through these stages in the same calls.
enum Formation {
    Untried,
    /// The engine is forming the team, for the first call that may wait, or at the latest for the call `deadline`.
    Underway {
        outcome: Background,
        deadline: u64,
    },
    /// The channel has its team, or else stays with messages.
    Over,
}

/// The MPI error code for the outcome of a collective.
#[inline(always)]
pub fn error_code(outcome: Result) -> c_int {
    match outcome {
        Ok(()) => OPAL_SUCCESS,
        Err(Fault::Length) => RSAMSH_ERR_TRUNCATE,
        Err(Fault::Call) => RSAMSH_ERR_NOT_SAME,
        Err(Fault::Network(code)) => code,
    }
}

impl Channel {
    /// The channel that follows `earlier` ones with this `purpose`. `communicator` must outlive it.
    pub fn new(
        coll: &'static Coll,
        communicator: Communicator,
        site: Arc<Site>,
        purpose: Purpose,
        earlier: u32,
    ) -> Self {
        let (reporter, history) = (Reporter::new(communicator), History::default());
        // Numbers come round again before their tags run out: after 150,000 persistent requests above pml/ucx.
        let numbers = Tag::count_for_collectives() / u32::from(schedules::Tag::COUNT);
        let number = purpose as u32 + earlier % (numbers - Purpose::Persistent as u32);
        Self {
            coll,
            site,
            purpose,
            number,
            reporter,
            history,
            team: None,
            formation: Formation::Untried,
        }
    }

    pub fn communicator(&self) -> Communicator {
        self.reporter.communicator
    }

    #[inline(always)]
    fn count(&self, counter: Counter) {
        if !self.purpose.makes_communicator() {
            COUNTS.raise(counter, self.coll.runtime.threading.is_multiple());
        }
    }

    /// The messages of the call `entry`.
    fn messages(&self, entry: Entry) -> Messages {
        Messages {
            coll: self.coll,
            reporter: self.reporter.clone(),
            mode: self.purpose.mode(),
            channel: self.number,
            entry,
            uses_inner_pml: self.purpose == Purpose::Blocking
                && self.site.uses_inner_pml(self.reporter.communicator),
        }
    }

    /// Takes forming the team as far as the call `entry` allows. Forming needs all members, so a call that need not wait
    /// for them leaves it to the engine, and goes by messages.
    async fn form(
        &mut self,
        entry: Entry,
        collective: &Collective,
        spare: &mut Retained,
    ) -> Result {
        let (number, may_wait) =
            (entry.record.number(), collective.may_wait_for_all(entry.kind, self.purpose.mode()));
        let team = match &self.formation {
            Formation::Untried
                if collective.pays_for_team(entry.kind, &self.site.layout, number - 1) =>
            {
                let (messages, mode) = (self.messages(entry), self.purpose.mode());
                if !may_wait {
                    let outcome = Background::start(
                        self.coll,
                        self.site.clone(),
                        messages,
                        std::mem::take(spare),
                    );
                    let deadline = number + tuning::CALLS_WHILE_FORMING;
                    self.formation = Formation::Underway { outcome, deadline };
                    return Ok(());
                }
                Box::pin(forming::form(self.coll, &self.site, &messages, mode)).await
            }
            Formation::Underway { outcome, deadline } if may_wait || number >= *deadline => {
                let (wait, mode) =
                    (|| self.reporter.reason(entry, None).into(), self.purpose.mode());
                poll_fn(|task| {
                    poll_until(&self.coll.runtime, mode, task, wait, || outcome.is_ready())
                })
                .await;
                outcome.take()
            }
            _ => return Ok(()),
        };
        self.formation = Formation::Over;
        self.team = team?;
        Ok(())
    }

    /// Runs one call. On the deputy, `spare` must hold a reference to the communicator, which forming may take.
    pub async fn run(
        &mut self,
        call: Call,
        collective: &mut Collective,
        spare: &mut Retained,
    ) -> Result {
        let (entry, uses_teams) = (
            self.history.enter(call),
            collective.uses_teams(call.kind, self.purpose.mode(), &self.site.layout),
        );
        if uses_teams && !matches!(self.formation, Formation::Over) {
            self.form(entry, collective, spare).await?;
        }
        let (site, messages) = (&*self.site, self.messages(entry));
        self.count(Counter::Collectives);
        if uses_teams && !site.is_on_one_host() {
            self.count(Counter::TwoLevelCollectives);
        }
        if !uses_teams || self.team.is_none() {
            self.count(Counter::MessageCollectives);
        }
        let mut team = self.team.as_deref_mut().filter(|_| uses_teams);
        team.iter_mut().for_each(|team| team.begin(entry));
        collective.run_on(messages.mode, &site.layout, team, &messages, entry).await
    }

    #[inline(never)]
    fn send_announced(&self, collective: &mut Collective) -> Result {
        let entry = self.team.as_ref().expect("blocks were announced without a team").entry;
        collective.send_announced(&self.site.layout, &self.messages(entry), entry)
    }

    /// Runs a blocking call that can go straight to its schedule, as most can. Returns `None` for any other.
    #[inline(always)]
    pub fn run_usual(&mut self, call: Call, collective: &mut Collective) -> Option<Result> {
        let (layout, has_threads) = (&self.site.layout, self.coll.runtime.threading.is_multiple());
        let outcome = match &collective {
            Collective::Transfer(transfer) if call.kind.is_neighbourhood() => {
                COUNTS.raise(Counter::MessageCollectives, has_threads);
                let entry = self.history.enter(call);
                transfer.run_to_end(layout, &self.messages(entry), entry)
            }
            _ => {
                let (team, history) = (
                    self.team.as_deref_mut().filter(|_| self.site.is_on_one_host())?,
                    &mut self.history,
                );
                let outcome = collective.run_to_end(
                    &layout.team,
                    #[inline(always)]
                    move || {
                        team.begin(history.enter(call));
                        team
                    },
                )?;
                if collective.has_announced() {
                    outcome.and(self.send_announced(collective))
                } else {
                    outcome
                }
            }
        };
        COUNTS.raise(Counter::Collectives, has_threads);
        Some(outcome)
    }
}
