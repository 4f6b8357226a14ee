//! Runs the trial, which is a job of two ranks, and reads the counters and diagnoses that its ranks print.

use std::env;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use config::{Counter, Diagnosis, RECORD, RECORDS};

use super::openmpi::{OpenMpi, mca_options};
use super::shell::{quoted, rsamsh};
use crate::interruption::{self, Ended};
use crate::statistics::counts;

const TIMEOUT: Duration = Duration::from_secs(60);
const PLACEMENT: &str =
    "--allow-run-as-root --oversubscribe --map-by ppr:2:node --bind-to none -n 2";
/// The MCA parameters that make the ranks print their counters, their diagnoses and the selection of the PML.
const REPORTING: [[&str; 2]; 3] =
    [["btl_rsamsh_stats", "1"], ["btl_base_verbose", "1"], ["pml_base_verbose", "10"]];

pub struct Trial {
    /// How the job failed, in words that follow "A job", or `None` if it succeeded.
    pub failure: Option<String>,
    output: String,
}

impl Trial {
    pub fn run(openmpi: &OpenMpi) -> Result<Self> {
        let mut command = Command::new(openmpi.prefix.join("bin/mpirun"));
        command.args(PLACEMENT.split(' '));
        command.args(["-x", &format!("{RECORDS}=1")]);
        let given = openmpi.given.iter().map(|pair| pair.each_ref().map(String::as_str));
        for [key, value] in
            given.filter(|[key, _]| REPORTING.iter().all(|[own, _]| own != key)).chain(REPORTING)
        {
            command.args(["--mca", key, value]);
        }
        command.arg(env::current_exe().context("cannot find this command's own file")?);
        command.args(["doctor-rank", openmpi.says("path:libdir").unwrap_or_default()]);
        let Ended { stdout, stderr, failure, .. } =
            interruption::run(&mut command, Stdio::null(), Some(TIMEOUT))?;
        Ok(Self { failure, output: stderr + &stdout })
    }

    /// The shell command that runs the same job without rsamsh, so that a user can see whether rsamsh is at fault.
    pub fn without_rsamsh(openmpi: &OpenMpi) -> String {
        format!(
            "timeout {} {} {PLACEMENT}{} {} doctor-rank {} && echo It runs without rsamsh.",
            TIMEOUT.as_secs(),
            quoted(openmpi.prefix.join("bin/mpirun")),
            mca_options(&openmpi.given_with("btl", Some("^rsamsh"))),
            rsamsh(),
            quoted(openmpi.says("path:libdir").unwrap_or_default())
        )
    }

    /// The text after `marker` in each line of the job's output that contains it.
    pub fn after<'a>(&'a self, marker: &'a str) -> impl Iterator<Item = &'a str> {
        self.output.lines().filter_map(move |line| Some(line.split_once(marker)?.1))
    }

    /// The diagnoses that the ranks printed, in the order of the output.
    pub fn diagnoses(&self) -> impl Iterator<Item = Diagnosis> {
        Diagnosis::records_in(&self.output)
    }

    /// Whether any rank ran the plugin's code.
    pub fn loaded_rsamsh(&self) -> bool {
        self.diagnoses().next().is_some() || counts(&self.output, Counter::Sends).next().is_some()
    }

    /// On how many of the two ranks `counter` is above zero.
    pub fn ranks_with(&self, counter: Counter) -> usize {
        counts(&self.output, counter).filter(|count| *count > 0).count()
    }

    pub fn was_carried(&self) -> bool {
        self.failure.is_none() && self.ranks_with(Counter::Sends) == 2
    }

    /// The first twelve lines of output that [`REPORTING`] did not cause. They usually hold Open MPI's error message.
    pub fn complaints(&self) -> String {
        let is_asked_for = |line: &str| {
            ["] mca: base: ", "] select", "] check:select", "rsamsh: rank ", RECORD]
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
