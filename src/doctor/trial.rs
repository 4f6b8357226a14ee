//! The job of two ranks, and what it shows.

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use config::Counter;

use super::host::raising_limit;
use super::openmpi::OpenMpi;
use super::quoted;
use super::rank::GIVEN_SEARCH_PATH;
use super::report::{Report, Topic};
use super::settings::admitting;
use crate::installation::SEARCH_PATH;

const TIMEOUT_SECONDS: &str = "60";
/// How `timeout` exits then.
const TIMED_OUT: i32 = 124;
const TELLTALES: [[&str; 2]; 3] =
    [["btl_rsamsh_stats", "1"], ["btl_base_verbose", "1"], ["pml_base_verbose", "10"]];

pub struct Trial {
    /// How it failed, if it did.
    failure: Option<String>,
    output: String,
}

impl Trial {
    pub fn run(openmpi: &OpenMpi) -> Result<Self> {
        let mut command = Command::new("timeout");
        command
            .args(["--foreground", "--kill-after=5", TIMEOUT_SECONDS])
            .arg(openmpi.prefix.join("bin/mpirun"));
        command.args(
            "--allow-run-as-root --oversubscribe --map-by ppr:2:node --bind-to none -n 2"
                .split(' '),
        );
        let given = openmpi.given.iter().map(|pair| pair.each_ref().map(String::as_str));
        for [key, value] in
            given.filter(|[key, _]| TELLTALES.iter().all(|[own, _]| own != key)).chain(TELLTALES)
        {
            command.args(["--mca", key, value]);
        }
        command.arg(env::current_exe().context("cannot find this command's own file")?);
        command.args(["doctor-rank", openmpi.says("path:libdir").unwrap_or_default()]);
        let ended = command
            .stdin(Stdio::null())
            .output()
            .context("cannot run timeout; install coreutils")?;
        let failure = match ended.status.code() {
            Some(0) => None,
            Some(TIMED_OUT) => Some(format!("did not end within {TIMEOUT_SECONDS} s")),
            _ => Some(format!("ended with {}", ended.status)),
        };
        Ok(Self {
            failure,
            output: String::from_utf8_lossy(&[ended.stderr, ended.stdout].concat()).into_owned(),
        })
    }

    /// What follows `marker` in each line that has it.
    pub fn after<'a>(&'a self, marker: &'a str) -> impl Iterator<Item = &'a str> {
        self.output.lines().filter_map(move |line| Some(line.split_once(marker)?.1))
    }

    /// How many of the two ranks counted any.
    pub fn ranks_with(&self, counter: Counter) -> usize {
        let marker = format!(" {}=", counter.name());
        self.after(&marker).filter(|rest| !rest.starts_with('0')).count()
    }

    pub fn was_carried(&self) -> bool {
        self.failure.is_none() && self.ranks_with(Counter::Sends) == 2
    }

    pub fn examine(&self, openmpi: &OpenMpi, report: &mut Report) {
        self.examine_pml(openmpi, report);
        if self.was_carried() {
            report.ok(Topic::Messages, "rsamsh carried those of a job of two ranks");
            self.examine_windows(openmpi, report);
        } else if let Some(path) = self.misleading_search_path(openmpi) {
            let message =
                format!("But mpirun has the ranks look in {path} instead, which is PMIx's setting");
            let fix = format!(
                "mkdir -p ~/.openmpi && printf '\\n{SEARCH_PATH} = SYSTEM_DEFAULT:USER_DEFAULT\\n' >>~/.openmpi/mca-params.conf"
            );
            report.problem(Topic::Plugin, message, fix);
        } else if report.is_used() {
            self.explain_failure(openmpi, report);
        }
    }

    /// The search path that the ranks were given, if it is not `ompi_info`'s and they did not find the plugin.
    fn misleading_search_path(&self, openmpi: &OpenMpi) -> Option<&str> {
        let is_admitted =
            admitting(openmpi.parameter("btl").unwrap_or_default(), "rsamsh").is_none();
        let was_loaded = self
            .after("rsamsh: ")
            .any(|line| line.starts_with("not used") || line.contains(" sends="));
        let path = self.after(GIVEN_SEARCH_PATH).next()?;
        (is_admitted && !was_loaded && openmpi.parameter(SEARCH_PATH) != Some(path)).then_some(path)
    }

    fn examine_pml(&self, openmpi: &OpenMpi, report: &mut Report) {
        let rivals: Vec<_> = ["ucx", "cm"]
            .into_iter()
            .filter(|rival| {
                self.after("select: initializing pml component ").any(|tried| tried == *rival)
            })
            .collect();
        let mut chosen =
            self.after("select: component ").filter_map(|rest| rest.strip_suffix(" selected"));
        match chosen.find(|name| *name != "monitoring") {
            Some("ob1") if rivals.is_empty() => report.ok(Topic::Pml, "ob1, which uses BTLs"),
            Some("ob1") => {
                let rivals = rivals.join(" or ");
                report.ok(Topic::Pml, format!("ob1, which uses BTLs. On a host with a fast network, {rivals} may take its place"));
            }
            Some(other) => {
                let message = format!(
                    "{other} is chosen, and bypasses all BTLs. The fix also takes it out of traffic between hosts"
                );
                report.problem(Topic::Pml, message, openmpi.setting("pml", "ob1"));
            }
            None => {
                let list = openmpi.parameter("pml").unwrap_or_default();
                if admitting(list, "ob1").is_some() {
                    let message = format!(
                        "pml is set to {list} by {}, and only ob1 uses BTLs",
                        openmpi.source_of("pml")
                    );
                    report.problem(Topic::Pml, message, openmpi.setting("pml", "ob1"));
                }
            }
        }
    }

    fn examine_windows(&self, openmpi: &OpenMpi, report: &mut Report) {
        if self.ranks_with(Counter::Puts) == 2 {
            return report.ok(Topic::Windows, "rsamsh carried its puts, through osc/rdma");
        }
        let list = openmpi.parameter("osc").unwrap_or_default();
        let (why, mended) = match admitting(list, "rdma") {
            Some(mended) => {
                (format!("osc is set to {list} by {}", openmpi.source_of("osc")), mended)
            }
            None => ("another component was preferred to osc/rdma".to_owned(), "^ucx".to_owned()),
        };
        let message = format!("rsamsh did not carry the job's puts: {why}");
        report.warning(Topic::Windows, message, openmpi.setting("osc", &mended));
    }

    /// For a job that rsamsh did not carry, although nothing spoke against it.
    fn explain_failure(&self, openmpi: &OpenMpi, report: &mut Report) {
        let own_words = ["rsamsh: not used: ", "rsamsh: error: ", " to another BTL: "];
        let why = own_words.into_iter().find_map(|marker| self.after(marker).next());
        let limit = why.and_then(|why| why.split_once("(ulimit -")?.1.chars().next());
        let fix = match (why, limit) {
            (_, Some(letter)) => raising_limit(letter),
            (Some(why), _) if why.contains("btl_rsamsh_bulk_size") => {
                openmpi.setting("btl_rsamsh_bulk_size", "1m")
            }
            (Some(why), _) if why.contains("ranks as high") => {
                openmpi.setting("btl", "rsamsh,tcp,self")
            }
            (None, _) if self.failure.is_none() => openmpi.setting("btl", "rsamsh,tcp,self"),
            _ => format!(
                "{} --mca btl ^rsamsh -n 2 ./your-program  # shows whether Open MPI works without rsamsh",
                quoted(openmpi.prefix.join("bin/mpirun"))
            ),
        };
        let message = match (why, &self.failure) {
            (Some(why), _) => format!("rsamsh did not carry a job of two ranks: {why}"),
            (None, Some(failure)) => {
                format!("A job of two ranks {failure}:\n{}", self.complaints())
            }
            (None, None) => "Another BTL carried a job of two ranks".to_owned(),
        };
        report.problem(Topic::Messages, message, fix);
    }

    /// The first of the lines that the doctor did not ask for.
    fn complaints(&self) -> String {
        let is_asked_for = |line: &str| {
            ["] mca: base: ", "] select", "] check:select", "rsamsh: rank "]
                .iter()
                .any(|mark| line.contains(mark))
        };
        let lines = self
            .output
            .lines()
            .filter(|line| !is_asked_for(line) && line.contains(char::is_alphabetic));
        lines.take(12).collect::<Vec<_>>().join("\n")
    }
}
