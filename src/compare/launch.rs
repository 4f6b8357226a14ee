//! Runs the user's command once, with rsamsh or without, and checks from the counters that it was so.
//!
//! The settings go in `OMPI_MCA_` variables, which reach the ranks under `mpirun` and `srun` alike. `--mca` overrides those,
//! so the command's own lists of components are changed too.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{ComponentList, Counter};
use status::Text;

use crate::doctor::OpenMpi;
use crate::installation::{SEARCH_PATH, frameworks, own_plugin_folder};
use crate::{interruption, statistics};

/// The name of Open MPI's own BTL for shared memory in 4.1, which the later series still accept.
const STOCK_BTL: &str = "vader";
/// How many of its last lines are shown of a run that has failed.
const LINES_SHOWN: usize = 15;

/// What rsamsh has carried in one run, over all ranks.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Carried {
    pub ranks: usize,
    pub messages: u64,
    pub collectives: u64,
    pub one_sided_calls: u64,
}

pub struct Run {
    pub seconds: f64,
    /// The lines of standard output, but for those with the counters or the time.
    pub lines: Vec<String>,
    pub carried: Carried,
}

pub struct Launch {
    /// The command's words and its variables with rsamsh, and those without.
    sides: [(Vec<OsString>, Vec<[String; 2]>); 2],
    seconds: Option<String>,
}

/// The list for `framework` that does what `list` does, with Open MPI's own components in place of rsamsh's. Leaving out
/// the BTL turns all of rsamsh off, unless another list asks for it by name.
fn without_rsamsh(framework: &str, list: &str) -> String {
    let mut list = ComponentList::parse(list);
    let is_asked_for = !list.is_exclusive && list.has("rsamsh");
    if framework == "btl" && is_asked_for && !list.has("sm") {
        list = list.with(STOCK_BTL, true);
    }
    if framework == "btl" || is_asked_for { list.with("rsamsh", false) } else { list }.to_string()
}

/// `words` with rsamsh taken out of each `--mca FRAMEWORK LIST` and each `OMPI_MCA_FRAMEWORK=LIST`.
fn words_without_rsamsh(words: &[OsString]) -> Vec<OsString> {
    let text = |at: Option<usize>| words.get(at?)?.to_str();
    let changed = |at: usize| {
        let word = text(Some(at))?;
        let is_known = |framework: &&str| frameworks().any(|known| known == *framework);
        if let Some((framework, list)) =
            word.strip_prefix("OMPI_MCA_").and_then(|it| it.split_once('='))
        {
            return is_known(&framework)
                .then(|| format!("OMPI_MCA_{framework}={}", without_rsamsh(framework, list)));
        }
        let option = text(at.checked_sub(2))?.strip_prefix('-')?.trim_start_matches('-');
        let framework = text(at.checked_sub(1)).filter(is_known)?;
        ["mca", "gmca", "omca"].contains(&option).then(|| without_rsamsh(framework, word))
    };
    (0..words.len())
        .map(|at| changed(at).map_or_else(|| words[at].clone(), OsString::from))
        .collect()
}

/// The prefix of the launcher that the command names by its path.
fn prefix_in(words: &[OsString]) -> Option<&Path> {
    let is_launcher = |name: &OsStr| {
        ["mpirun", "mpiexec"].iter().any(|it| name.to_string_lossy().starts_with(it))
    };
    let launchers =
        words.iter().map(Path::new).filter(|path| path.file_name().is_some_and(is_launcher));
    launchers
        .filter_map(|path| path.parent()?.parent())
        .find(|it| it.join("bin/ompi_info").exists())
}

impl Launch {
    pub fn new(words: &[OsString], prefix: Option<&Path>, seconds: Option<&str>) -> Result<Self> {
        let prefix = OpenMpi::prefix(prefix.or_else(|| prefix_in(words)));
        let openmpi = OpenMpi::ask(&prefix, Vec::new()).map_err(|why| {
            anyhow!(
                "there is no working Open MPI in {}: {why}; name one with --openmpi",
                prefix.display()
            )
        })?;
        let mut with = vec![["btl_rsamsh_stats".to_owned(), "1".to_owned()]];
        let mut without = with.clone();
        // A build that is not installed is tried from where it lies.
        if let Some(folder) = own_plugin_folder().filter(|_| !openmpi.has_rsamsh()) {
            with.push([SEARCH_PATH.to_owned(), format!("{}:SYSTEM_DEFAULT", folder.display())]);
        }
        for framework in frameworks() {
            let list = openmpi.parameter(framework).unwrap_or_default();
            let changed = Some(without_rsamsh(framework, list)).filter(|changed| changed != list);
            without.extend(changed.map(|changed| [framework.to_owned(), changed]));
        }
        let sides = [(words.to_vec(), with), (words_without_rsamsh(words), without)];
        Ok(Self { sides, seconds: seconds.map(String::from) })
    }

    pub fn run(&self, has_rsamsh: bool, input: Stdio) -> Result<Run> {
        let (words, settings) = &self.sides[usize::from(!has_rsamsh)];
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .envs(settings.iter().map(|[key, value]| (format!("OMPI_MCA_{key}"), value)));
        let ended = interruption::run(&mut command, input, None)?;
        let printed = format!("{}\n{}", ended.stdout, ended.stderr);
        let last_lines = || {
            let all = Vec::from_iter(
                printed.lines().filter(|it| !it.is_empty() && !statistics::is_line(it)),
            );
            String::from_iter(
                all[all.len().saturating_sub(LINES_SHOWN)..]
                    .iter()
                    .map(|it| format!("\n  {}", Text::from(*it))),
            )
        };
        if let Some(failure) = ended.failure {
            bail!(
                "{} rsamsh, the command {failure}:{}",
                if has_rsamsh { "with" } else { "without" },
                last_lines()
            );
        }
        let carried = Carried::in_output(&printed);
        carried.check(has_rsamsh)?;
        let mut lines = Vec::from_iter(
            ended.stdout.lines().filter(|it| !statistics::is_line(it)).map(String::from),
        );
        let seconds = match &self.seconds {
            None => ended.time.as_secs_f64(),
            Some(mark) => {
                lines.retain(|line| !line.contains(mark));
                seconds_after(mark, &printed).with_context(|| {
                    format!(
                        "the command printed no time after {mark:?}; correct --seconds:{}",
                        last_lines()
                    )
                })?
            }
        };
        Ok(Run { seconds, lines, carried })
    }
}

/// The first number after `mark` in the last line of `printed` that has one there.
fn seconds_after(mark: &str, printed: &str) -> Option<f64> {
    let number = |line: &str| super::outputs::split(line.split_once(mark)?.1).1.first().copied();
    printed.lines().rev().find_map(number).filter(|seconds| *seconds > 0.0)
}

impl Carried {
    fn in_output(printed: &str) -> Self {
        let sum = |counter| statistics::counts(printed, counter).sum::<u64>();
        // A long message is fetched by a get too, so gets are one-sided calls only in a job that has windows.
        let has_windows = sum(Counter::Windows) > 0;
        Self {
            ranks: statistics::counts(printed, Counter::Sends).count(),
            messages: sum(Counter::Sends),
            collectives: sum(Counter::Collectives),
            one_sided_calls: sum(Counter::Puts)
                + sum(Counter::Atomics)
                + if has_windows { sum(Counter::Gets) } else { 0 },
        }
    }

    fn check(self, has_rsamsh: bool) -> Result<()> {
        let has_carried = self.messages + self.collectives + self.one_sided_calls > 0;
        ensure!(
            has_rsamsh || !has_carried,
            "rsamsh ran although it was turned off; take it out of any list of components that a script of yours sets"
        );
        ensure!(
            !has_rsamsh || self.ranks > 0,
            "no rank printed rsamsh's counters; the ranks must reach MPI_Finalize with their standard error still that of \
             the command, and rsamsh doctor tells whether they load rsamsh"
        );
        ensure!(
            !has_rsamsh || has_carried,
            "rsamsh ran, but carried nothing; at least two ranks must talk on one host, and rsamsh doctor names any other cause"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_mpis_own_components_take_the_place_of_rsamshs() {
        let changed = |line: &str| {
            let words = words_without_rsamsh(&Vec::from_iter(line.split(' ').map(OsString::from)));
            Vec::from_iter(words.iter().map(|word| word.to_str().unwrap())).join(" ")
        };
        for (line, without) in [
            ("mpirun --mca btl rsamsh,self a", "mpirun --mca btl self,vader a"),
            (
                "mpirun -mca btl ^tcp --mca pml ucx,rsamsh",
                "mpirun -mca btl ^tcp,rsamsh --mca pml ucx",
            ),
            (
                "env OMPI_MCA_btl=sm,rsamsh OMPI_MCA_osc=^ucx",
                "env OMPI_MCA_btl=sm OMPI_MCA_osc=^ucx",
            ),
            ("./a mca btl rsamsh --mca other rsamsh", "./a mca btl rsamsh --mca other rsamsh"),
        ] {
            assert_eq!(changed(line), without);
        }
    }
}
