//! `rsamsh jobs` and `rsamsh why`, which find the user's running jobs and tell what their ranks are doing.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use status::{
    Elapsed, FIRST_NOTE, Identity, Look, NOTE_PERIOD, Picture, Place, Process, Report, Text,
    Unreadable,
};

/// The least time between two looks, which is enough to see a rank that communicates poll.
const LOOK_PERIOD: Duration = Duration::from_millis(200);
/// A longer command line is cut short.
const COMMAND_WIDTH: usize = 60;

#[derive(clap::Args)]
pub struct Options {
    /// A number from rsamsh jobs, the process id of a rank, or the program's name [default: every job]
    job: Option<String>,
    /// Tell every wait in full, even if that takes more than a screen
    #[arg(long)]
    all: bool,
}

/// A job's ranks on this host, in rising order.
struct Job {
    identity: Identity,
    places: Vec<Place>,
    /// The nearest process that all of them descend from, such as `mpirun`. Its id is the job's number.
    launcher: Process,
    command: Vec<Text>,
}

impl Job {
    fn new(mut ranks: Vec<(Identity, Place)>) -> Self {
        ranks.sort_by_key(|(identity, _)| identity.rank);
        let places = Vec::from_iter(ranks.iter().map(|(_, place)| *place));
        let (identity, Place { process: first, .. }) = ranks.swap_remove(0);
        let lines = Vec::from_iter(places.iter().map(|it| Vec::from_iter(it.process.ancestors())));
        let launcher = lines[0].iter().find(|it| lines.iter().all(|line| line.contains(it)));
        Self {
            identity,
            launcher: launcher.copied().unwrap_or(first),
            command: first.command(),
            places,
        }
    }

    fn is_called(&self, name: &str) -> bool {
        match name.parse().map(Process) {
            Ok(process) => {
                let is_its = |it: &Place| it.process == process;
                self.launcher.ancestors().chain([self.launcher]).any(|it| it == process)
                    || self.places.iter().any(is_its)
            }
            Err(_) => {
                let name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
                self.command.iter().take(2).any(|word| word.0.to_lowercase() == name)
            }
        }
    }

    fn look(&self) -> Look {
        Look::at(self.identity.job, self.places.iter().copied())
    }

    fn command_line(&self) -> Text {
        let line = Vec::from_iter(self.command.iter().map(|word| word.0.as_str())).join(" ");
        match line.char_indices().nth(COMMAND_WIDTH) {
            Some((end, _)) => Text(format!("{}...", &line[..end])),
            None => Text(line),
        }
    }

    /// Such as "4", or "4 of 16" if the others are on other hosts.
    fn ranks(&self) -> String {
        let (here, size) =
            (self.identity.on_host.0.len().max(self.places.len()), self.identity.size);
        if here < size as usize { format!("{here} of {size}") } else { here.to_string() }
    }

    fn age(&self) -> Elapsed {
        Elapsed(shm::coarse_time().saturating_sub(self.identity.started))
    }
}

/// The user's jobs, oldest first.
fn find() -> Result<Vec<Job>> {
    let (mut jobs, mut others) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for place in Place::find_all().context("cannot list the processes; mount /proc")? {
        match place.read() {
            Ok(status) => {
                jobs.entry(status.identity.job).or_default().push((status.identity, place))
            }
            Err(why) => others += usize::from(why == Unreadable::OtherRelease),
        }
    }
    if others > 0 {
        eprintln!(
            "rsamsh: {others} of your processes run another release of rsamsh; ask that release's command"
        );
    }
    let mut jobs = Vec::from_iter(jobs.into_values().map(Job::new));
    jobs.sort_by_key(|job| job.identity.started);
    Ok(jobs)
}

/// Looks at all `jobs` at once, until each waiting rank has shown that it still waits.
fn pictures(jobs: &[Job]) -> Vec<Picture> {
    let firsts = Vec::from_iter(jobs.iter().map(Job::look));
    let deadline = shm::coarse_time() + FIRST_NOTE + NOTE_PERIOD;
    loop {
        sleep(LOOK_PERIOD);
        let lasts = Vec::from_iter(jobs.iter().map(Job::look));
        let pairs = lasts.iter().zip(&firsts);
        if shm::coarse_time() > deadline
            || pairs.clone().all(|(last, first)| last.is_settled_since(first))
        {
            return pairs.map(|(last, first)| last.since(first)).collect();
        }
    }
}

fn print(text: &str) -> Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot print the answer")
}

const NONE: &str = "none of your processes on this host runs an MPI job through rsamsh";
const WHERE_TO_LOOK: &str =
    "run this where the ranks run, or ask rsamsh doctor whether jobs use rsamsh";

pub fn list() -> Result<()> {
    let jobs = find()?;
    if jobs.is_empty() {
        eprintln!("rsamsh: {NONE}; {WHERE_TO_LOOK}");
        return Ok(());
    }
    let mut text =
        format!("{:>8}  {:>10}  {:>7}  {:12}  COMMAND\n", "JOB", "RANKS", "AGE", "STATE");
    for (job, picture) in jobs.iter().zip(pictures(&jobs)) {
        let (number, state) = (job.launcher.0, picture.summary());
        writeln!(
            text,
            "{number:8}  {:>10}  {:>7}  {state:12}  {}",
            job.ranks(),
            job.age(),
            job.command_line()
        )?;
    }
    print(&text)
}

pub fn why(options: &Options) -> Result<()> {
    let mut jobs = find()?;
    if jobs.is_empty() {
        bail!("{NONE}; {WHERE_TO_LOOK}");
    } else if let Some(name) = &options.job {
        jobs.retain(|job| job.is_called(name.trim()));
        if jobs.is_empty() {
            bail!("you have no job {name:?} on this host; rsamsh jobs lists those that you have");
        }
    }
    let reports = jobs.iter().zip(pictures(&jobs)).map(|(job, picture)| {
        let (number, report) = (job.launcher.0, Report { picture: &picture, is_full: options.all });
        let ranks = if job.identity.size == 1 { "rank" } else { "ranks" };
        format!(
            "Job {number}, {} {ranks} for {}: {}\n{report}",
            job.ranks(),
            job.age(),
            job.command_line()
        )
    });
    print(&Vec::from_iter(reports).join("\n"))
}
