//! Compiling and launching a job.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::built::{
    ROOT, install, is_built_in, is_through_btl, plugin, search_path, stdout_of, tool,
};
use crate::outcome::Outcome;

/// Jobs spin, so they get the machine one at a time.
pub fn alone() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    shm::lock(&MACHINE)
}

/// Whether the launcher prints this line when it loses a race on a busy machine, which harms no job. It may set an
/// agent's process group too late, or answer a rank that has waited two seconds in `MPI_Finalize` and has left.
fn is_launchers_race(line: &str) -> bool {
    line.contains("Warning: setpgid")
        || (line.contains("PMIX ERROR: ") && line.contains("UNREACH") && line.contains("/server/"))
}

fn compiler(name: &str) -> Command {
    let mut mpicc = Command::new(tool(name));
    mpicc
        .args("-std=gnu11 -O2 -Wall -Wextra -Werror -pthread -rdynamic -Wl,--as-needed".split(' '));
    mpicc.arg(format!("-I{ROOT}/tests/cases"));
    mpicc
}

pub struct Job {
    /// The job's working folder, which holds its program and a copy of the plugin.
    pub folder: TempDir,
    pub ranks: usize,
    /// What `mpirun` starts.
    pub command: Vec<String>,
    /// What starts `mpirun`.
    pub wrapper: Vec<String>,
    pub mca: BTreeMap<String, String>,
    pub has_search_path: bool,
    /// More arguments for `mpirun`.
    pub options: Vec<String>,
    pub timeout: Duration,
    /// It may run beside other jobs.
    is_in_company: bool,
    uses_pml: bool,
    name: String,
}

impl Job {
    pub fn of(command: &[&str], ranks: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let (name, command) =
            (command[0].to_owned(), command.iter().map(ToString::to_string).collect());
        let (wrapper, mca, options) = Default::default();
        let job = Self {
            folder,
            ranks,
            command,
            wrapper,
            mca,
            has_search_path: !is_built_in(),
            options,
            timeout: Duration::from_secs(180),
            is_in_company: false,
            uses_pml: false,
            name,
        };
        let job = if is_built_in() { job } else { job.plugin(&plugin()) };
        let job =
            if is_through_btl() { job.through_btl() } else { job.through_pml().through_osc() };
        job.mca("btl", "rsamsh,self").set("stats", "1")
    }

    /// Has ob1 carry its messages, and osc/rdma serve its windows.
    pub fn through_btl(self) -> Self {
        self.mca("pml", "ob1").mca("osc", "rdma,sm").without_pml()
    }

    /// Has rsamsh's own osc serve the windows that it can.
    pub fn through_osc(self) -> Self {
        self.mca("osc", "rsamsh,rdma,sm")
    }

    /// Has rsamsh's own PML carry those that it can.
    pub fn through_pml(self) -> Self {
        Self { uses_pml: true, ..self.mca("pml", "ob1,rsamsh") }
    }

    /// Says that the PML will carry none.
    pub fn without_pml(self) -> Self {
        Self { uses_pml: false, ..self }
    }

    /// Has Open MPI make its collectives of messages.
    pub fn without_coll(self) -> Self {
        self.mca("coll", "^rsamsh")
    }

    /// Compiles `tests/<path>.c`, and follows its `ranks:`, `mca:` and `flags:` comments.
    pub fn new(path: &str) -> Self {
        Self::linked(path, &[])
    }

    /// Like [`Self::new`], with more files, whose functions stand in for those of any library.
    pub fn linked(path: &str, others: &[&str]) -> Self {
        Self::compiled(compiler("mpicc"), path, others)
    }

    /// Like [`Self::new`], for the ABI of the MPI standard. It needs `SERIES_6`.
    pub fn with_standard_abi(path: &str) -> Self {
        Self::compiled(compiler("mpicc_abi"), path, &[])
    }

    fn compiled(mut mpicc: Command, path: &str, others: &[&str]) -> Self {
        let source = Path::new(ROOT).join(format!("tests/{path}.c"));
        let name = source.file_stem().and_then(OsStr::to_str).unwrap();
        let mut job = Self { name: name.to_owned(), ..Self::of(&[&format!("./{name}")], 2) };
        for line in fs::read_to_string(&source).unwrap().lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["//", "ranks:", ranks] => job.ranks = ranks.parse().unwrap(),
                ["//", "mca:", key, value] => job = job.mca(key, value),
                ["//", "flags:", ref flags @ ..] => _ = mpicc.args(flags),
                _ => {}
            }
        }
        mpicc.args(others.iter().map(|other| format!("{ROOT}/tests/{other}.c")));
        stdout_of(mpicc.arg(&source).arg("-o").arg(job.folder.path().join(name)));
        job
    }

    /// Compiles `tests/<path>.c` to `library.so` in the job's folder.
    pub fn with_library(self, path: &str) -> Self {
        let (source, library) =
            (format!("{ROOT}/tests/{path}.c"), self.folder.path().join("library.so"));
        stdout_of(compiler("mpicc").args(["-shared", "-fPIC", &source, "-o"]).arg(library));
        self
    }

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

    pub fn argument(mut self, argument: &str) -> Self {
        self.command.push(argument.to_owned());
        self
    }

    /// Lets each rank's threads run on any core.
    pub fn unbound(mut self) -> Self {
        self.options.extend(["--bind-to", "none"].map(String::from));
        self
    }

    /// Gives each rank a core of its own. From 5.0 on, `--oversubscribe` leaves ranks unbound, and they may meet on one.
    pub fn bound(mut self) -> Self {
        self.options.extend(["--bind-to", "hwthread"].map(String::from));
        self
    }

    /// For a job that mostly sleeps, or whose caller holds [`alone`].
    pub fn in_company(self) -> Self {
        Self { is_in_company: true, ..self }
    }

    /// Has each rank run the shell code `start`, with its command appended.
    pub fn through(mut self, start: &str) -> Self {
        self.command
            .splice(0..0, ["bash".to_owned(), "-c".to_owned(), format!("{start} \"$0\" \"$@\"")]);
        self
    }

    /// Sets one of rsamsh's own parameters.
    pub fn set(self, name: &str, value: &str) -> Self {
        self.mca(&format!("btl_rsamsh_{name}"), value)
    }

    pub fn verbose(self) -> Self {
        self.mca("btl_base_verbose", "1")
    }

    pub fn run(&self) -> Outcome {
        let mut command = Command::new("timeout");
        command
            .args(["--kill-after=5", &self.timeout.as_secs().to_string()])
            .args(&self.wrapper)
            .arg(tool("mpirun"));
        command.args(["--allow-run-as-root", "--oversubscribe", "-n", &self.ranks.to_string()]);
        for (key, value) in &self.mca {
            command.args(["--mca", key, value]);
        }
        if self.has_search_path {
            command.args([
                "--mca",
                "opal_mca_base_component_path",
                &search_path(self.folder.path()),
            ]);
        }
        command
            .args(&self.options)
            .args(&self.command)
            .current_dir(&self.folder)
            .env("HOME", self.folder.path());
        let (_alone, began) = ((!self.is_in_company).then(alone), Instant::now());
        let Output { status, stdout, stderr } = command.stdin(Stdio::null()).output().unwrap();
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        println!("{command:?}\n{status}\n{stdout}{stderr}");
        let stderr: String =
            stderr.split_inclusive('\n').filter(|line| !is_launchers_race(line)).collect();
        assert!(began.elapsed() < self.timeout, "the job hung");
        assert!(!stderr.contains("Segmentation fault"), "the job crashed");
        Outcome { succeeded: status.success(), stdout, stderr }
    }

    /// Runs a self-checking program. It must pass with every rank on rsamsh, and without a complaint.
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
