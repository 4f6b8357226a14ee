//! The contestants, which are the MPIs that are timed. Each compiles the benchmark programs and launches them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::TempDir;

use super::inner::Inner;
use super::load::Load;
use super::options::Options;
use super::results::{STOCK, SUBJECT, Sample};
use super::rows::{Launch, Row};
use crate::installation::{PLUGIN, SEARCH_PATH, own_openmpi, own_plugin_folder};
use crate::interruption::{self, Ended};

/// The benchmark's C files, by name. They are compiled at run time, since each MPI has its own `mpi.h`.
const SOURCES: [(&str, &str); 6] = [
    ("mpibench.c", include_str!("../../bench/mpibench.c")),
    ("breadth.h", include_str!("../../bench/breadth.h")),
    ("further.h", include_str!("../../bench/further.h")),
    ("extras.c", include_str!("../../bench/extras.c")),
    ("hosts.c", include_str!("../../bench/hosts.c")),
    ("costs.c", include_str!("../../bench/costs.c")),
];
/// The name of rsamsh above ob1, in a run above another PML.
const ON_OB1: &str = "on-ob1";
const TIMEOUT: Duration = Duration::from_secs(300);

enum Family {
    /// An Open MPI, with the `mpirun` arguments that select the components to time.
    OpenMpi(Vec<String>),
    Mpich,
    Intel,
}

pub struct Contestant {
    pub name: String,
    prefix: PathBuf,
    family: Family,
    /// The counter that starts the line of `btl_rsamsh_stats` by which [`Self::run`] sees that rsamsh carried a job.
    first_counter: &'static str,
    hosts: Option<[String; 2]>,
    /// The temporary folder with the benchmark's sources and this MPI's programs.
    folder: TempDir,
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// Runs a command that must succeed, and returns its standard output and error.
fn output_of(command: &mut Command) -> Result<[String; 2]> {
    let Ended { stdout, stderr, failure, .. } =
        interruption::run(command, Stdio::null(), Some(TIMEOUT))?;
    failure.map_or(Ok(()), |failure| Err(anyhow!("{command:?} {failure}:\n{stderr}")))?;
    Ok([stdout, stderr])
}

/// The output of `ompi_info`, which lists the components of the Open MPI in `prefix`.
fn components(prefix: &Path) -> Result<String> {
    let [listing, _] =
        output_of(Command::new(prefix.join("bin/ompi_info")).env("OMPI_MCA_pml", ""))
            .with_context(|| {
                format!("there is no working Open MPI in '{}'; name its prefix", prefix.display())
            })?;
    Ok(listing)
}

/// The `mpirun` arguments for ob1 and osc/rdma over one `btl`. The PML and the osc are named, or UCX or the cm PML could
/// carry the job instead.
fn through(btl: &str) -> Vec<String> {
    words(&format!("--mca pml ob1 --mca osc rdma,sm --mca btl {btl},self"))
}

/// The `mpirun` arguments that all of rsamsh's runs have.
fn of_subject(options: &Options) -> Vec<String> {
    let given = options.mca.chunks(2).flat_map(|pair| [&["--mca".to_owned()], pair].concat());
    words("--mca btl_rsamsh_stats 1").into_iter().chain(given).collect()
}

/// The contestants of `--emulation`: the Open MPI in `patched`, and then the stock one in `prefix`.
fn emulations(options: &Options, patched: &Path, prefix: &Path) -> Result<Vec<Contestant>> {
    ensure!(
        components(patched)?.contains("MCA btl: rsamsh"),
        "the Open MPI in '{}' has no rsamsh inside; build one with ompi-patches",
        patched.display()
    );
    let over_loopback = [through("tcp"), words("--mca btl_tcp_if_include lo")].concat();
    let ours = [over_loopback.clone(), of_subject(options)].concat();
    let subject = Contestant::new(SUBJECT, patched, Family::OpenMpi(ours))?;
    let subject = Contestant { first_counter: "emulated_puts", ..subject };
    Ok(vec![subject, Contestant::new(STOCK, prefix, Family::OpenMpi(over_loopback))?])
}

/// rsamsh above `inner`. `network` names any BTL for traffic between hosts, after a comma.
fn rsamsh_above(inner: Inner, network: &str, options: &Options) -> Result<Family> {
    let pmls =
        if inner == Inner::Ob1 { "^ucx,cm".into() } else { format!("{},rsamsh", inner.name()) };
    let mut arguments = [inner.arguments(), of_subject(options)].concat();
    for (key, list) in
        [("pml", pmls), ("osc", "^ucx".into()), ("btl", format!("rsamsh,self{network}"))]
    {
        if options.mca.chunks(2).all(|pair| pair[0] != key) {
            arguments.extend(["--mca".into(), key.into(), list]);
        }
    }
    if let Some(folder) = plugin_folder(options)? {
        let path = format!("{}:SYSTEM_DEFAULT", folder.display());
        arguments.extend(["--mca".into(), SEARCH_PATH.into(), path]);
    }
    Ok(Family::OpenMpi(arguments))
}

/// Open MPI's own components with the PML `inner`, and with `btls` where a BTL is used.
fn stock_above(inner: Inner, btls: &str) -> Family {
    let osc = match inner {
        Inner::Ob1 => return Family::OpenMpi(through(btls)),
        Inner::Ucx => "ucx,sm",
        Inner::Cm => "^rsamsh,ucx",
    };
    let lists = format!("--mca pml {} --mca osc {osc} --mca btl {btls},self", inner.name());
    Family::OpenMpi([words(&lists), inner.arguments()].concat())
}

/// The contestants of a run: rsamsh first, then the stock components of the same Open MPI, then rsamsh above ob1 if the
/// first is above another PML, and then each `--mpi`.
pub fn all(options: &Options) -> Result<Vec<Contestant>> {
    let prefix = options.openmpi.clone().unwrap_or_else(own_openmpi);
    let (listing, above) = (components(&prefix)?, options.above);
    if let Some(patched) = &options.emulation {
        return emulations(options, patched, &prefix);
    }
    ensure!(
        listing.contains(&format!("MCA pml: {} ", above.name())),
        "the Open MPI in '{}' has no pml/{}; name one that has with --openmpi",
        prefix.display(),
        above.name()
    );
    let stock = if listing.contains("MCA btl: vader") { "vader" } else { "sm" };
    let network = if options.hosts.is_some() { ",tcp" } else { "" };
    let mut all = vec![
        Contestant::new(SUBJECT, &prefix, rsamsh_above(above, network, options)?)?,
        Contestant::new(STOCK, &prefix, stock_above(above, &format!("{stock}{network}")))?,
    ];
    if above != Inner::Ob1 && options.hosts.is_none() {
        all.push(Contestant::new(ON_OB1, &prefix, rsamsh_above(Inner::Ob1, network, options)?)?);
    }
    all.iter_mut().for_each(|contestant| contestant.hosts.clone_from(&options.hosts));
    for other in &options.mpi {
        let Some((name, prefix)) = other.split_once('=').filter(|(name, _)| !name.is_empty())
        else {
            bail!("--mpi {other} lacks a name; write it as NAME=PREFIX");
        };
        ensure!(all.iter().all(|known| known.name != name), "'{name}' is taken; pick another name");
        all.push(Contestant::new(name, prefix.as_ref(), family(prefix.as_ref())?)?);
    }
    Ok(all)
}

fn plugin_folder(options: &Options) -> Result<Option<PathBuf>> {
    let Some(folder) = &options.plugin else {
        return Ok(own_plugin_folder());
    };
    ensure!(
        folder.join(PLUGIN).exists(),
        "{} holds no {PLUGIN}; name a build folder",
        folder.display()
    );
    Ok(Some(folder.canonicalize()?))
}

fn family(prefix: &Path) -> Result<Family> {
    let has = |command| prefix.join("bin").join(command).exists();
    Ok(if has("ompi_info") {
        let ucx = "--mca pml ucx --mca osc ucx --mca opal_common_ucx_tls any \
                   --mca opal_common_ucx_devices any -x UCX_TLS=sm,self";
        Family::OpenMpi(words(if components(prefix)?.contains("MCA pml: ucx") { ucx } else { "" }))
    } else if has("impi_info") {
        Family::Intel
    } else if has("mpiexec") && has("mpicc") {
        Family::Mpich
    } else {
        bail!("there is no MPI in '{}'; name the folder that holds bin/mpiexec", prefix.display())
    })
}

impl Contestant {
    fn new(name: &str, prefix: &Path, family: Family) -> Result<Self> {
        let folder = TempDir::new().context("cannot make a temporary folder; check TMPDIR")?;
        for (file, source) in SOURCES {
            fs::write(folder.path().join(file), source)?;
        }
        let (name, prefix) = (name.to_owned(), prefix.canonicalize()?);
        Ok(Self { name, prefix, family, first_counter: "sends", hosts: None, folder })
    }

    /// Compiles the programs that this contestant will run for `rows`.
    pub fn compile_for(&self, rows: &[Row]) -> Result<()> {
        let launches = rows.iter().map(|row| row.launch).filter(|launch| self.can_run(launch));
        let programs: BTreeSet<_> = launches.map(|launch| launch.program).collect();
        (programs.into_iter().try_for_each(|program| self.compile(program)))
            .with_context(|| format!("cannot compile for {}", self.name))
    }

    fn compile(&self, program: &str) -> Result<()> {
        let flag = |flag: &str, folder| {
            OsString::from_iter([flag.as_ref(), self.prefix.join(folder).as_os_str()])
        };
        let is_intel = matches!(self.family, Family::Intel);
        let mut command =
            Command::new(if is_intel { "cc".into() } else { self.prefix.join("bin/mpicc") });
        command
            .args(["-O2", &format!("{program}.c"), "-o", program, "-ldl"])
            .arg(flag("-Wl,-rpath,", "lib"));
        if is_intel {
            // Intel MPI's Python packages have no working compiler wrapper, so `cc` is given the paths.
            command.args([flag("-I", "include"), flag("-L", "lib"), "-l:libmpi.so.12".into()]);
        }
        output_of(command.envs([("OMPI_CC", "cc"), ("MPICH_CC", "cc")]).current_dir(&self.folder))
            .map(drop)
    }

    /// Whether this contestant takes part in a job. An MPI from `--mpi` runs only on two ranks of an idle host, since
    /// some MPIs never yield a core, and would take minutes when ranks must share one.
    pub fn can_run(&self, launch: &Launch) -> bool {
        [SUBJECT, STOCK, ON_OB1].contains(&self.name.as_str())
            || launch.ranks == 2 && launch.load == Load::Idle && launch.own_job.is_none()
    }

    /// Runs one job, and returns a sample for each of `cases`.
    pub fn run(&self, launch: &Launch, cases: &[&str]) -> Result<Vec<Sample>> {
        let is_crowded = launch.ranks > thread::available_parallelism()?.get();
        let (launcher, flags) = match &self.family {
            Family::OpenMpi(flags) => {
                let placing = match &self.hosts {
                    Some([first, second]) if launch.spans_hosts => {
                        let (hosts, prefix) =
                            (format!("{first}:2,{second}:2"), self.prefix.display());
                        ["--bind-to", "none", "--host", &hosts, "--prefix", &prefix.to_string()]
                            .map(String::from)
                            .into()
                    }
                    _ => words(if is_crowded { "--oversubscribe" } else { "--bind-to core" }),
                };
                ("mpirun", [words("--allow-run-as-root"), placing, flags.clone()].concat())
            }
            Family::Mpich => ("mpiexec", words(if is_crowded { "" } else { "-bind-to core" })),
            Family::Intel => ("mpiexec.hydra", Vec::new()),
        };
        let mut command = Command::new(self.prefix.join("bin").join(launcher));
        command
            .args(flags)
            .args(["-n", &launch.ranks.to_string()])
            .arg(self.folder.path().join(launch.program));
        if matches!(self.family, Family::Intel) {
            command.envs([("I_MPI_FABRICS", "shm"), ("I_MPI_HYDRA_BOOTSTRAP", "fork")]);
            command.env("I_MPI_ROOT", &self.prefix).env("LD_LIBRARY_PATH", self.prefix.join("lib"));
        }
        let output = launch.load.during(|| output_of(command.args(cases)));
        let [stdout, stderr] = output.with_context(|| format!("{} failed", self.name))?;
        let start = format!("rsamsh: rank 0 {}=", self.first_counter);
        let carried = |line: &str| line.starts_with(&start) && !line.contains(" sends=0 ");
        ensure!(
            ![SUBJECT, ON_OB1].contains(&self.name.as_str()) || stderr.lines().any(carried),
            "rsamsh did not carry the benchmark; name its build folder with --plugin\n{stderr}"
        );
        let sample = |case: &&str| {
            let found = stdout
                .lines()
                .find_map(|line| Sample::parse(line.strip_prefix(case)?.strip_prefix(' ')?));
            // Under load, the distance between the cores would only measure the scheduler.
            let found = found.map(|sample| match launch.load {
                Load::Idle => sample,
                _ => sample.without_distances(),
            });
            found.with_context(|| {
                format!("{} printed no result for {case}:\n{stdout}{stderr}", self.name)
            })
        };
        cases.iter().map(sample).collect()
    }
}
