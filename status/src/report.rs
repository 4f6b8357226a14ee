//! The report on a job: a line for each group of ranks in the same state, and then what holds the job up.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::graph::{Graph, circle};
use crate::look::{Picture, State};
use crate::ranks::Ranks;
use crate::record::{Wait, What};
use crate::sentences::{Detail, Elapsed, Speaker};

/// With more lines on waits than this, their sentences tell less, so that the report fits a screen.
const MOST_LINES: usize = 12;
/// A longer circle is shown only by its ends.
const LONGEST_CIRCLE: usize = 5;

/// The report, which is made when it is displayed.
pub struct Report<'a> {
    /// The job.
    pub picture: &'a Picture,
    /// Every wait is told in full, however many lines that takes.
    pub is_full: bool,
}

/// The waits that share a sentence.
#[derive(Default)]
struct Group<'a> {
    waits: Vec<(u32, &'a Wait)>,
}

impl Group<'_> {
    fn ranks(&self) -> Ranks {
        self.waits.iter().map(|(rank, _)| *rank).collect()
    }

    /// The time for which all of the waits have lasted, and the longest too if that is over twice as long.
    fn lasted(&self) -> String {
        let times = self.waits.iter().map(|(_, wait)| wait.seen.saturating_sub(wait.since));
        let [least, most] = [times.clone().min(), times.max()].map(Option::unwrap_or_default);
        if most > 2 * least + Duration::from_secs(1) {
            format!("{} to {}", Elapsed(least), Elapsed(most))
        } else {
            Elapsed(least).to_string()
        }
    }
}

/// What follows the names of `ranks`, which are all in `state` and do not wait.
fn doing(ranks: &Ranks, state: &State) -> String {
    let (is, has) = ranks.pick(("is", "has"), ("are", "have"));
    match state {
        State::Waiting(_) => format!("{is} waiting"),
        State::Communicating => format!("{is} making MPI calls, none of which waits long"),
        State::Computing => format!("{is} computing"),
        State::Asleep => format!("{is} outside MPI, asleep or in a system call"),
        State::Stopped => format!("{is} stopped, by a signal or a debugger"),
        State::Starting => format!("{is} starting MPI"),
        State::Dead => format!("{has} died"),
        State::Ended => format!("{has} ended or died"),
    }
}

fn capitalised(ranks: &Ranks) -> String {
    ranks.to_string().replacen('r', "R", 1)
}

fn show_circle(circle: &[u32]) -> String {
    match *circle {
        [only] => format!("rank {only} waits for itself"),
        [first, second, .., last] if circle.len() > LONGEST_CIRCLE => format!(
            "rank {first} waits for rank {second}, and so on through {} ranks to rank {last}, which waits for rank {first}",
            circle.len()
        ),
        _ => {
            let all = circle.iter().chain(&circle[..1]).map(|rank| format!("rank {rank}"));
            Vec::from_iter(all).join(", which waits for ").replacen(", which", "", 1)
        }
    }
}

impl<'a> Report<'a> {
    /// Those of `ranks` that do not wait, grouped by their state.
    fn by_state(&self, ranks: impl Iterator<Item = u32>) -> Vec<(Ranks, &'a State)> {
        let mut groups = Vec::<(Ranks, &State)>::new();
        for rank in ranks.filter(|rank| self.picture.stall(*rank).is_none()) {
            let Some(state) = self.picture.ranks.get(&rank) else { continue };
            let kind = std::mem::discriminant(state);
            match groups.iter_mut().find(|(_, known)| std::mem::discriminant(*known) == kind) {
                Some((ranks, _)) => _ = ranks.0.insert(rank),
                None => groups.push((Ranks::one(rank), state)),
            }
        }
        groups
    }

    /// Groups the waits by their sentences. While there are too many, those of small groups are worded more loosely, and
    /// keep that wording if more then share it.
    fn groups(&self, graph: &Graph<'_>) -> BTreeMap<String, Group<'a>> {
        let sentence = |(own, wait): (u32, &Wait), detail| {
            let stall = self.picture.stall(own).expect("only a waiting rank has a sentence");
            Speaker { graph, own, detail }.wait(stall, wait)
        };
        let mut groups = BTreeMap::<_, Group<'_>>::new();
        for (rank, stall) in self.picture.stalls() {
            for wait in stall.waits.iter().map(|wait| (rank, wait)) {
                groups.entry(sentence(wait, Detail::Full)).or_default().waits.push(wait);
            }
        }
        for detail in [Detail::Relative, Detail::Call] {
            if self.is_full || groups.len() <= MOST_LINES {
                break;
            }
            let most = self.picture.ranks.len() / MOST_LINES;
            let mut merged = BTreeMap::<_, Vec<_>>::new();
            for (text, group) in groups.iter().filter(|(_, it)| it.waits.len() <= most.max(1)) {
                let mut loose = group.waits.iter().map(|wait| sentence(*wait, detail));
                let first = loose.next().unwrap_or_default();
                if loose.all(|other| other == first) {
                    merged.entry(first).or_default().push(text.clone());
                }
            }
            for (loose, texts) in merged.into_iter().filter(|(_, texts)| texts.len() > 2) {
                let old = Vec::from_iter(texts.iter().filter_map(|text| groups.remove(text)));
                groups
                    .entry(loose)
                    .or_default()
                    .waits
                    .extend(old.into_iter().flat_map(|it| it.waits));
            }
        }
        groups
    }

    fn write_states(&self, f: &mut fmt::Formatter<'_>, graph: &Graph<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let mut is_brief = false;
        for (text, group) in self.groups(graph) {
            let (ranks, (_, wait)) = (group.ranks(), group.waits[0]);
            let verb = if is_polling(wait) { "polled" } else { "waited" };
            is_brief |= !wait.needs.is_empty() && !text.contains(" for ");
            let line =
                format!("{ranks} {} {verb} {} {text}", ranks.pick("has", "have"), group.lasted());
            lines.push((ranks.iter().next(), line));
        }
        for (ranks, state) in self.by_state(self.picture.ranks.keys().copied()) {
            lines.push((ranks.iter().next(), format!("{ranks} {}", doing(&ranks, state))));
        }
        lines.sort_by_key(|(first, _)| *first);
        lines.iter().try_for_each(|(_, line)| writeln!(f, "  {line}"))?;
        if is_brief {
            writeln!(f, "  (rsamsh why --all says what each of them waits for)")?;
        }
        Ok(())
    }

    /// The ranks that wait for one of `culprits`, be it through others.
    fn held_up_by(edges: &BTreeMap<u32, Ranks>, culprits: &Ranks) -> Ranks {
        let mut waiters = BTreeMap::<u32, Vec<u32>>::new();
        for (waiter, awaited) in edges {
            awaited.iter().for_each(|rank| waiters.entry(rank).or_default().push(*waiter));
        }
        let (mut held, mut due) = (Ranks::default(), Vec::from_iter(culprits.iter()));
        while let Some(rank) = due.pop() {
            due.extend(waiters.remove(&rank).into_iter().flatten().filter(|it| held.0.insert(*it)));
        }
        held
    }

    fn write_causes(&self, f: &mut fmt::Formatter<'_>, graph: &Graph<'_>) -> fmt::Result {
        let (edges, deadlocked) = (graph.edges(), graph.deadlocked());
        let mut causes = Vec::new();
        if !deadlocked.is_empty() {
            let circle = circle(&edges, &deadlocked).map(|it| format!(": {}", show_circle(&it)));
            let extent = if deadlocked.0.len() == self.picture.identity.size as usize {
                "No rank can go on".to_owned()
            } else {
                format!("{} can never go on", capitalised(&deadlocked))
            };
            causes.push(format!("Deadlock{}. {extent}.", circle.unwrap_or_default()));
        }
        let awaited = Ranks::from_iter(edges.values().flat_map(Ranks::iter));
        let held_up_by =
            |ranks: &Ranks| Self::held_up_by(&edges, ranks).only(|it| !deadlocked.has(it));
        for (ranks, state) in self.by_state(awaited.iter()) {
            let (held, (holds, they)) =
                (held_up_by(&ranks), ranks.pick(("holds", "it"), ("hold", "they")));
            if !held.is_empty() {
                causes.push(format!(
                    "{} {holds} up {held}: {they} {}.",
                    capitalised(&ranks),
                    doing(&ranks, state)
                ));
            }
        }
        let is_for_network = |rank| {
            let mut needs = self
                .picture
                .stall(rank)
                .into_iter()
                .flat_map(|it| &it.waits)
                .flat_map(|it| &it.needs);
            needs.any(|need| matches!(need.what, What::Network))
                || edges[&rank].iter().any(|peer| !self.picture.identity.on_host.has(peer))
        };
        let waiting = Ranks::from_iter(edges.keys().copied());
        let remote = waiting.only(is_for_network);
        if !remote.is_empty() {
            let wait = remote.pick("waits", "wait");
            causes.push(format!(
                "{} {wait} for another host; run rsamsh why there too.",
                capitalised(&remote)
            ));
        }
        if causes.is_empty() {
            let last = waiting.only(|rank| awaited.has(rank) && edges[&rank].is_empty());
            causes.push(match circle(&edges, &waiting) {
                Some(circle) => format!(
                    "The waits form a circle: {}. But one of these ranks may still go on by itself.",
                    show_circle(&circle)
                ),
                None if !last.is_empty() => {
                    format!("{} {} up {}.", capitalised(&last), last.pick("holds", "hold"), held_up_by(&last))
                }
                None if waiting.is_empty() => "No rank has been waiting for over a second.".to_owned(),
                None => "No rank is known to wait for another.".to_owned(),
            });
        }
        causes.iter().try_for_each(|cause| writeln!(f, "{cause}"))
    }
}

/// Whether the program calls a function again and again that only tests.
fn is_polling(wait: &Wait) -> bool {
    ["Test", "Iprobe", "Improbe", "Win_test", "Parrived", "Request_get_status"]
        .iter()
        .any(|start| wait.call.0.trim_start_matches("MPI_").starts_with(start))
}

impl Picture {
    /// The job's state in a word or two.
    pub fn summary(&self) -> String {
        let count = |is_so: fn(&State) -> bool| self.ranks.values().filter(|it| is_so(it)).count();
        let kinds = [
            (count(|it| matches!(it, State::Dead | State::Ended)), "ended"),
            (count(|it| matches!(it, State::Stopped)), "stopped"),
            (count(|it| matches!(it, State::Waiting(_))), "waiting"),
        ];
        match kinds.into_iter().find(|(count, _)| *count > 0) {
            _ if !Graph::new(self).deadlocked().is_empty() => "deadlock".to_owned(),
            Some((count, kind)) => format!("{count} {kind}"),
            None => "running".to_owned(),
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = Graph::new(self.picture);
        self.write_states(f, &graph)?;
        self.write_causes(f, &graph)
    }
}
