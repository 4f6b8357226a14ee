//! Compiles a test program, and runs it under `mpirun`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::built::{ROOT, install, is_built_in, is_through_btl, plugin, search_path, tool};
pub use crate::harness::alone;
use crate::harness::{compile_once, sharing_cores};
use crate::inner::Inner;
use crate::outcome::Outcome;

/// A job with more ranks than this fills the cores by itself, so it gains nothing from running beside others.
const MOST_RANKS_ON_SHARED_CORES: usize = 6;

/// Whether `mpirun` prints this line when it loses a harmless race on a busy machine. It may set an agent's process
/// group too late, or answer a rank that has waited two seconds in `MPI_Finalize` and has then exited.
fn is_launchers_race(line: &str) -> bool {
    line.contains("Warning: setpgid")
        || (line.contains("PMIX ERROR: ") && line.contains("UNREACH") && line.contains("/server/"))
}

fn compiler(name: &str) -> Command {
    let mut mpicc = Command::new(tool(name));
    mpicc
        .args("-std=gnu11 -O2 -Wall -Wextra -Werror -pthread -rdynamic -Wl,--as-needed".split(' '));
    // conda-forge's wrapper would call a compiler of its own, which is a package apart.
    mpicc.arg(format!("-I{ROOT}/tests/cases")).env("OMPI_CC", "gcc");
    mpicc
}

/// Which other jobs may run at the same time as a job.
#[derive(Clone, Copy)]
pub enum Cores {
    /// No other job runs. This is the default, since what ranks count often depends on whether their peers run.
    Own,
    /// Other `Shared` jobs may run. A program whose results do not depend on timing says `// cores: shared`.
    Shared,
    /// The job waits for no other, because it sleeps nearly all the time or because its test holds [`alone`].
    Unreserved,
}

pub struct Job {
    /// The job's working folder and `HOME`, which holds its program and a copy of the plugin.
    pub folder: TempDir,
    pub ranks: usize,
    /// The command line that `mpirun` starts for each rank.
    pub command: Vec<String>,
    /// The words that come before `mpirun` on its command line, such as `unshare --mount`.
    pub wrapper: Vec<String>,
    /// The MCA parameters, which `mpirun` gets as `--mca KEY VALUE`.
    pub mca: BTreeMap<String, String>,
    /// Whether Open MPI is told to look for components in `folder`.
    pub has_search_path: bool,
    /// More arguments for `mpirun`.
    pub options: Vec<String>,
    /// A job that runs for longer counts as hung.
    pub timeout: Duration,
    /// `srun` starts the ranks in place of `mpirun`.
    pub is_under_slurm: bool,
    pub inner: Inner,
    /// The network interface for an inner PML that has to be told.
    pub interface: &'static str,
    cores: Cores,
    /// Whether [`Self::pass`] expects rsamsh's PML, and not the inner one, to carry the messages.
    uses_pml: bool,
    /// The program prints "ok" and this name when it passes.
    name: String,
    /// The program's C source, for [`Self::constant`].
    source: String,
}

impl Job {
    /// A job that runs an installed program. It uses all of rsamsh, or only the BTL if `RSAMSH_THROUGH_BTL` is set.
    pub fn of(command: &[&str], ranks: usize) -> Self {
        let job = Self {
            folder: TempDir::new().unwrap(),
            ranks,
            command: command.iter().map(ToString::to_string).collect(),
            wrapper: Vec::new(),
            mca: BTreeMap::new(),
            has_search_path: !is_built_in(),
            options: Vec::new(),
            timeout: Duration::from_secs(180),
            is_under_slurm: false,
            inner: Inner::Ob1,
            interface: "lo",
            cores: Cores::Own,
            uses_pml: false,
            name: command[0].to_owned(),
            source: String::new(),
        };
        let job = if is_built_in() { job } else { job.plugin(&plugin()) };
        let job = if is_through_btl() {
            job.through_btl()
        } else {
            job.above(Inner::of_run()).through_osc()
        };
        job.mca("btl", "rsamsh,self").set("stats", "1")
    }

    /// Has ob1 carry the messages and osc/rdma serve the windows, both over rsamsh's BTL.
    pub fn through_btl(self) -> Self {
        self.above(Inner::Ob1).mca("pml", "ob1").mca("osc", "rdma,sm").without_pml()
    }

    /// Has rsamsh's osc serve every window that it can, even if `RSAMSH_THROUGH_BTL` is set.
    pub fn through_osc(self) -> Self {
        self.mca("osc", "rsamsh,rdma,sm")
    }

    /// Has rsamsh's PML carry every message that it can, even if `RSAMSH_THROUGH_BTL` is set.
    pub fn through_pml(self) -> Self {
        let list = format!("{},rsamsh", self.inner.name());
        Self { uses_pml: true, ..self.mca("pml", &list) }
    }

    /// Makes [`Self::pass`] expect that rsamsh's PML carries no message. This changes no parameter.
    pub fn without_pml(self) -> Self {
        Self { uses_pml: false, ..self }
    }

    /// Leaves out rsamsh's coll component, so that Open MPI builds its collectives from point-to-point messages.
    pub fn without_coll(self) -> Self {
        self.mca("coll", "^rsamsh")
    }

    /// Compiles `tests/<path>.c`, and follows its `ranks:`, `mca:`, `flags:` and `cores:` comments.
    pub fn new(path: &str) -> Self {
        Self::linked(path, &[])
    }

    /// Like [`Self::new`], but also links the files `others`, whose functions override those of any library.
    pub fn linked(path: &str, others: &[&str]) -> Self {
        Self::compiled(compiler("mpicc"), path, others)
    }

    /// Like [`Self::new`], but compiles for the ABI of the MPI standard. The test needs `SERIES_6`.
    pub fn with_standard_abi(path: &str) -> Self {
        Self::compiled(compiler("mpicc_abi"), path, &[])
    }

    fn compiled(mut mpicc: Command, path: &str, others: &[&str]) -> Self {
        let file = Path::new(ROOT).join(format!("tests/{path}.c"));
        let name = file.file_stem().and_then(OsStr::to_str).unwrap();
        let source = fs::read_to_string(&file).unwrap();
        let mut job = Self::of(&[&format!("./{name}")], 2);
        for line in source.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["//", "ranks:", ranks] => job.ranks = ranks.parse().unwrap(),
                ["//", "mca:", key, value] => job = job.mca(key, value),
                ["//", "flags:", ref flags @ ..] => _ = mpicc.args(flags),
                ["//", "cores:", "shared"] => job.cores = Cores::Shared,
                _ => {}
            }
        }
        mpicc.args(others.iter().map(|other| format!("{ROOT}/tests/{other}.c")));
        compile_once(mpicc.arg(&file), &job.folder.path().join(name));
        Self { name: name.to_owned(), source, ..job }
    }

    /// The value of `name = NUMBER` in the program's source. A floor that is computed from it follows the program.
    pub fn constant(&self, name: &str) -> u64 {
        let value = self
            .source
            .split_once(&format!(" {name} = "))
            .and_then(|(_, rest)| rest.split([',', '}', ';']).next()?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("{}.c does not set {name} to a plain number", self.name))
    }

    /// Compiles `tests/<path>.c` to `library.so` in the job's folder.
    pub fn with_library(self, path: &str) -> Self {
        let mut mpicc = compiler("mpicc");
        mpicc.args(["-shared", "-fPIC", &format!("{ROOT}/tests/{path}.c")]);
        compile_once(&mut mpicc, &self.folder.path().join("library.so"));
        self
    }

    /// Has the job load `file` as its plugin.
    pub fn plugin(self, file: &Path) -> Self {
        install(file, self.folder.path());
        self
    }

    pub fn mca(mut self, key: &str, value: &str) -> Self {
        self.mca.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks, ..self }
    }

    pub fn cores(self, cores: Cores) -> Self {
        Self { cores, ..self }
    }

    pub fn argument(mut self, argument: &str) -> Self {
        self.command.push(argument.to_owned());
        self
    }

    /// Lets each rank's threads run on any core, so that they can race with each other.
    pub fn unbound(mut self) -> Self {
        self.options.extend(["--bind-to", "none"].map(String::from));
        self
    }

    /// Gives each rank a core of its own. From Open MPI 5.0 on, `--oversubscribe` leaves ranks unbound, so the kernel
    /// may put two on one core.
    pub fn bound(mut self) -> Self {
        self.options.extend(["--bind-to", "hwthread"].map(String::from));
        self
    }

    /// Has each rank run the shell code `start`, with the rank's command appended. `start` usually ends in `exec`.
    pub fn through(mut self, start: &str) -> Self {
        self.command
            .splice(0..0, ["bash".to_owned(), "-c".to_owned(), format!("{start} \"$0\" \"$@\"")]);
        self
    }

    /// Sets the MCA parameter `btl_rsamsh_<name>`.
    pub fn set(self, name: &str, value: &str) -> Self {
        self.mca(&format!("btl_rsamsh_{name}"), value)
    }

    /// Has rsamsh print the sentences that [`Outcome::explains`] looks for.
    pub fn verbose(self) -> Self {
        self.mca("btl_base_verbose", "1")
    }

    /// The command that starts the job, and ends it at its timeout.
    pub fn launcher(&self) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", &self.timeout.as_secs().to_string()]).args(&self.wrapper);
        let path = search_path(self.folder.path());
        let path = self.has_search_path.then_some(("opal_mca_base_component_path", path.as_str()));
        let parameters =
            self.mca.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(path);
        let variables = self.inner.environment(self.interface);
        if self.is_under_slurm {
            command.arg("env").args(variables);
            command.args(parameters.map(|(key, value)| format!("OMPI_MCA_{key}={value}")));
            command.args(["srun", "--mpi=pmix", "--overcommit"]);
        } else {
            command.arg(tool("mpirun")).args(["--allow-run-as-root", "--oversubscribe"]);
            command.args(parameters.flat_map(|(key, value)| ["--mca", key, value]));
            command.args(variables.iter().flat_map(|variable| ["-x", variable]));
        }
        command.args(["-n", &self.ranks.to_string()]);
        command
            .args(&self.options)
            .args(&self.command)
            .current_dir(&self.folder)
            .env("HOME", self.folder.path());
        command
    }

    /// Waits until the job may use the cores, which it keeps until the result is dropped.
    pub fn reserve(&self) -> Option<File> {
        match self.cores {
            Cores::Unreserved => None,
            Cores::Shared if self.ranks <= MOST_RANKS_ON_SHARED_CORES => Some(sharing_cores()),
            Cores::Shared | Cores::Own => Some(alone()),
        }
    }

    /// Runs the job. The job may fail, but a hang or a segmentation fault fails the test.
    pub fn run(&self) -> Outcome {
        let (mut command, _reservation) = (self.launcher(), self.reserve());
        let began = Instant::now();
        let Output { status, stdout, stderr } = command.stdin(Stdio::null()).output().unwrap();
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        println!("{command:?}\n{status} after {:.1?}\n{stdout}{stderr}", began.elapsed());
        let stderr: String =
            stderr.split_inclusive('\n').filter(|line| !is_launchers_race(line)).collect();
        assert!(began.elapsed() < self.timeout, "the job hung");
        assert!(!stderr.contains("Segmentation fault"), "the job crashed");
        Outcome { succeeded: status.success(), stdout, stderr }
    }

    /// Runs a program that checks itself. The program must pass, stderr must hold nothing but each rank's counters,
    /// and those counters must show the PML and the osc that the job asked for.
    pub fn pass(&self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.succeeded && outcome.stdout.ends_with(&format!("ok {}\n", self.name)));
        assert_eq!(outcome.counters().len(), self.ranks, "not every rank used rsamsh");
        let lines = outcome.stderr.lines().filter(|line| !line.contains(" emulated_puts="));
        let lines_each =
            usize::from(self.mca.get("btl").is_none_or(|list| list.contains("rsamsh")));
        assert_eq!(lines.count(), lines_each * self.ranks, "something else was printed");
        if lines_each > 0 && outcome.total("sends") > 0 && outcome.total("scif_sends") == 0 {
            assert_eq!(outcome.total("pml_sends") > 0, self.uses_pml, "another PML was used");
        }
        let is_local =
            self.wrapper.is_empty() && lines_each > 0 && outcome.total("scif_sends") == 0;
        if is_local && outcome.total("puts") + outcome.total("atomics") > 0 {
            let uses_osc = self.mca.get("osc").is_none_or(|list| list.contains("rsamsh"));
            assert_eq!(outcome.total("windows") > 0, uses_osc, "another osc was used");
        }
        outcome
    }
}
