//! Compiling and launching a job, and reading what it printed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const PLUGIN: &str = "mca_btl_rsamsh.so";

/// Jobs spin, so they get the machine one at a time.
pub fn alone() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn build_folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|folder| Path::new(ROOT).join(folder))
}

fn build() -> PathBuf {
    build_folder("RSAMSH_BUILD").unwrap_or_else(|| Path::new(ROOT).join("build"))
}

pub fn plugin() -> PathBuf {
    build().join(PLUGIN)
}

/// Whether the Open MPI under test has rsamsh inside, so that there is no plugin.
pub fn is_built_in() -> bool {
    build().join("built-in").exists()
}

/// A command of the Open MPI that the plugin was built for.
pub fn tool(name: &str) -> PathBuf {
    let prefix = fs::read_to_string(build().join("openmpi-prefix"));
    Path::new(&prefix.expect("the plugin is not built; run scripts/test")).join("bin").join(name)
}

pub fn search_path(folder: &Path) -> String {
    format!("{}:SYSTEM_DEFAULT", folder.display())
}

pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn is_series_5() -> bool {
    stdout_of(Command::new(tool("mpirun")).arg("--version")).contains(" 5.")
}

pub fn stock_btl() -> &'static str {
    if is_series_5() { "sm" } else { "vader" }
}

/// Says that the test is skipped, if `wrapper` lacks the right to make its namespaces.
fn can_run(wrapper: &[String]) -> Option<()> {
    let trial = Command::new(&wrapper[0]).args(&wrapper[1..]).arg("true").output().unwrap();
    if !trial.status.success() {
        // Straight to the terminal, past the harness that hides what a passing test prints.
        io::stderr()
            .write_all(
                &[b"skipped, as no namespaces can be made here: ", &trial.stderr[..]].concat(),
            )
            .unwrap();
    }
    trial.status.success().then_some(())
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
    options: Vec<String>,
    pub timeout: Duration,
    /// It may run beside other jobs.
    is_in_company: bool,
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
            name,
        };
        (if is_built_in() { job } else { job.plugin(&plugin()) })
            .mca("pml", "ob1")
            .mca("osc", "rdma,sm")
            .mca("btl", "rsamsh,self")
            .set("stats", "1")
    }

    /// Compiles `tests/<path>.c`, and follows its `ranks:` and `mca:` comments.
    pub fn new(path: &str) -> Self {
        Self::linked(path, &[])
    }

    /// Like [`Self::new`], with more files, whose functions stand in for those of any library.
    pub fn linked(path: &str, others: &[&str]) -> Self {
        let source = Path::new(ROOT).join(format!("tests/{path}.c"));
        let name = source.file_stem().and_then(OsStr::to_str).unwrap();
        let mut job = Self { name: name.to_owned(), ..Self::of(&[&format!("./{name}")], 2) };
        for line in fs::read_to_string(&source).unwrap().lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["//", "ranks:", ranks] => job.ranks = ranks.parse().unwrap(),
                ["//", "mca:", key, value] => job = job.mca(key, value),
                _ => {}
            }
        }
        let mut mpicc = Command::new(tool("mpicc"));
        mpicc.args(
            "-std=gnu11 -O2 -Wall -Wextra -Werror -pthread -rdynamic -Wl,--as-needed".split(' '),
        );
        mpicc.args(others.iter().map(|other| format!("{ROOT}/tests/{other}.c")));
        mpicc.arg(format!("-I{ROOT}/tests/cases")).arg(&source).arg("-o");
        stdout_of(mpicc.arg(job.folder.path().join(name)));
        job
    }

    pub fn plugin(self, file: &Path) -> Self {
        fs::copy(file, self.folder.path().join(PLUGIN))
            .expect("the plugin is not built; run scripts/test");
        self
    }

    pub fn mca(mut self, key: &str, value: &str) -> Self {
        self.mca.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks, ..self }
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

    /// Runs the launcher as root of a mount namespace of its own, after the shell code `set_up`.
    pub fn in_namespaces(mut self, set_up: &str) -> Option<Self> {
        let is_root = fs::metadata(self.folder.path()).unwrap().uid() == 0;
        let unshare =
            if is_root { "unshare --mount" } else { "unshare --user --map-root-user --mount" };
        self.wrapper = unshare.split(' ').map(String::from).collect();
        can_run(&self.wrapper)?;
        self.wrapper.extend([
            "sh".to_owned(),
            "-c".to_owned(),
            format!("{set_up} && exec \"$0\" \"$@\""),
        ]);
        Some(self)
    }

    /// Spreads the ranks in blocks over hosts that are made of namespaces.
    pub fn across_hosts(mut self, count: usize) -> Option<Self> {
        self.wrapper = vec![format!("{ROOT}/tests/hosts/network"), count.to_string()];
        can_run(&self.wrapper)?;
        let hosts: Vec<_> =
            (1..=count).map(|host| format!("host{host}:{}", self.ranks.div_ceil(count))).collect();

        self.options = ["--host", &hosts.join(","), "--bind-to", "none"].map(str::to_owned).into();
        let prefix = tool("mpirun").ancestors().nth(2).unwrap().to_owned();
        self.options.extend(["--prefix".to_owned(), prefix.display().to_string()]);
        let agent = if is_series_5() { "plm_ssh_agent" } else { "plm_rsh_agent" };
        Some(self.mca(agent, &format!("{ROOT}/tests/hosts/agent")))
    }

    /// Sets one of rsamsh's own parameters.
    pub fn set(self, name: &str, value: &str) -> Self {
        self.mca(&format!("btl_rsamsh_{name}"), value)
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
            let path = search_path(self.folder.path());
            command.args(["-x", &format!("OMPI_MCA_mca_base_component_path={path}")]);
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
        assert!(began.elapsed() < self.timeout, "the job hung");
        assert!(!stderr.contains("Segmentation fault"), "the job crashed");
        Outcome { succeeded: status.success(), stdout, stderr }
    }

    /// Runs a self-checking program. It must pass with every rank on rsamsh, and without a complaint.
    pub fn pass(&self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.succeeded && outcome.stdout.ends_with(&format!("ok {}\n", self.name)));
        assert_eq!(outcome.counters().len(), self.ranks, "not every rank used rsamsh");
        // The launcher races with the agents that it starts, to no harm.
        let lines = outcome.stderr.lines().filter(|line| !line.contains("Warning: setpgid"));
        let lines = lines.filter(|line| !line.contains(" emulated_puts="));
        let lines_each =
            usize::from(self.mca.get("btl").is_none_or(|list| list.contains("rsamsh")));
        assert_eq!(lines.count(), lines_each * self.ranks, "something else was printed");
        outcome
    }
}

pub struct Outcome {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The statistics lines, by rank.
    pub fn counters(&self) -> BTreeMap<usize, HashMap<&str, u64>> {
        let lines = self.stderr.lines().filter_map(|line| {
            let (rank, pairs) = line.strip_prefix("rsamsh: rank ")?.split_once(' ')?;
            let pairs = pairs.split(' ').map(|pair| {
                let (key, count) = pair.split_once('=')?;
                Some((key, count.parse().ok()?))
            });
            Some((rank.parse().ok()?, pairs.collect::<Option<Vec<_>>>()?))
        });
        let mut ranks = BTreeMap::<usize, HashMap<_, _>>::new();
        lines.for_each(|(rank, counters)| ranks.entry(rank).or_default().extend(counters));
        ranks
    }

    pub fn total(&self, counter: &str) -> u64 {
        self.counters().values().map(|counters| counters[counter]).sum()
    }

    /// Checks that each counter, summed over the ranks, is at least as large as given.
    #[track_caller]
    pub fn shows(&self, minimums: &[(&str, u64)]) -> &Self {
        for (counter, least) in minimums {
            assert!(self.total(counter) >= *least, "{counter} is below {least}");
        }
        self
    }
}
