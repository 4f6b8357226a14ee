//! Finds, schedules and reports the MPI tests.
//!
//! `libtest-mimic` gives the usual command line and report. Each test runs in a child process, so that its output is
//! shown only if it fails, and so that `needs!` can end it as ignored.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode, Stdio};
use std::{env, iter};

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tempfile::{NamedTempFile, TempDir};

use crate::built::stdout_of;

/// The environment variable that names a folder which all tests of one run share, for locks and compiled programs.
const SCRATCH: &str = "RSAMSH_TEST_SCRATCH";
/// How many tests run at once by default. Most of them are compiling, starting up or waiting in [`alone`].
const THREADS: usize = 4;

/// A function that is marked with `#[test]` or `#[test(slow)]`.
pub struct Test {
    pub path: &'static str,
    /// This is "slow" for a test that takes several seconds, and else "mpi". It stands in brackets before the name, so
    /// `--skip [slow]` leaves out the slow tests, and `--skip '[mpi] scif::'` a group without unit tests of a like name.
    pub kind: &'static str,
    pub run: fn(),
}

inventory::collect!(Test);

/// Defines a test's function and adds it to the inventory. `#[test]` expands to this macro.
macro_rules! register {
    (() $($function:tt)*) => { register! { "mpi" $($function)* } };
    ((slow) $($function:tt)*) => { register! { "slow" $($function)* } };
    ($kind:literal $(#[$attribute:meta])* fn $name:ident() $body:block) => {
        $(#[$attribute])*
        fn $name() $body

        inventory::submit!($crate::harness::Test {
            path: concat!(module_path!(), "::", stringify!($name)),
            kind: $kind,
            run: $name,
        });
    };
}

impl Test {
    /// The test's path without the name of the crate.
    fn name(&self) -> &'static str {
        self.path.split_once("::").unwrap().1
    }

    /// Runs the test in a child process, and turns the child's exit status into a verdict.
    fn run_in_child(&self, scratch: &Path, options: &Arguments) -> Result<Completion, Failed> {
        // A pipe would stay open for as long as any stray process of a failed job lives.
        let log = NamedTempFile::new_in(scratch)?;
        let status = Command::new(env::current_exe()?)
            .args(["--in-process", self.name()])
            .env(SCRATCH, scratch)
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?)
            .status()?;
        let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        if options.nocapture {
            print!("{output}");
        }
        let ended_with = |lack: Lack| status.code() == Some(lack as i32);
        if let Some(ledger) = ledger()
            && (status.success() || ended_with(Lack::OfMachine))
        {
            File::create(ledger.join(self.name()))?;
        }
        if status.success() {
            Ok(Completion::Completed)
        } else if ended_with(Lack::OfMachine) || ended_with(Lack::OfSetUp) {
            Ok(Completion::ignored_with(output.trim()))
        } else {
            Err(format!("{output}{status}").into())
        }
    }
}

/// Why a test is ignored. The number is the exit status of the test's process.
#[derive(Clone, Copy)]
pub enum Lack {
    /// Another Open MPI or another package would let the test run, so `scripts/test --all` must run it somewhere.
    OfSetUp = 77,
    /// The kernel or the processor cannot run the test.
    OfMachine = 78,
}

/// Ends the running test, which is then reported as ignored for this `reason`.
pub fn ignore(lack: Lack, reason: &str) -> ! {
    println!("{reason}");
    process::exit(lack as i32)
}

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    libtest: Arguments,
    /// Also run the tests whose names contain one of these.
    more_filters: Vec<String>,
    /// Run no test, but fail if any test has no file in the folder that RSAMSH_LEDGER names.
    #[arg(long)]
    audit: bool,
    /// The harness passes this to a child process, to name the one test that the child runs.
    #[arg(long, hide = true)]
    in_process: Option<String>,
}

pub fn main() -> ExitCode {
    let options: &Options = Box::leak(Box::new(Options::parse()));
    let mut tests = Vec::from_iter(inventory::iter::<Test>);
    tests.sort_by_key(|test| test.path);
    if let Some(name) = &options.in_process {
        (tests.iter().find(|test| test.name() == name).expect("no test has that name").run)();
        return ExitCode::SUCCESS;
    }
    if options.audit {
        let ledger = ledger().expect("--audit needs RSAMSH_LEDGER");
        tests.retain(|test| !ledger.join(test.name()).exists());
        tests
            .iter()
            .for_each(|test| eprintln!("{} was ignored or left out in every run", test.name()));
        return ExitCode::from(u8::from(!tests.is_empty()));
    }

    let scratch = TempDir::new().unwrap();
    let trials = tests.into_iter().map(|test| {
        let scratch = scratch.path().to_owned();
        Trial::ignorable_test(test.name(), move || test.run_in_child(&scratch, &options.libtest))
            .with_kind(test.kind)
    });
    // `libtest-mimic` knows only one filter, so a trial is kept if it passes with any one of them.
    let mut trials = Vec::from_iter(trials);
    let filters = iter::once(options.libtest.filter.clone())
        .chain(options.more_filters.iter().cloned().map(Some));
    let filters =
        Vec::from_iter(filters.map(|filter| Arguments { filter, ..options.libtest.clone() }));
    trials.retain(|trial| filters.iter().any(|filter| !filter.is_filtered_out(trial)));
    // Whoever names a build means to run MPI tests, so a filter that finds none is misspelt or out of date.
    for filter in filters.iter().filter(|_| env::var_os("RSAMSH_BUILD").is_some()) {
        let matches = trials.iter().any(|trial| !filter.is_filtered_out(trial));
        assert!(matches, "no MPI test matches {:?}", filter.filter);
    }
    let test_threads = options.libtest.test_threads.or(Some(THREADS));
    libtest_mimic::run(&Arguments { filter: None, test_threads, ..options.libtest.clone() }, trials)
        .exit_code()
}

/// A folder in which each test leaves a file if it passes, or if this machine cannot run it. Runs with several Open
/// MPIs share the folder, so that `--audit` can then name the tests that all of those runs ignored or left out.
fn ledger() -> Option<PathBuf> {
    env::var_os("RSAMSH_LEDGER").map(PathBuf::from)
}

fn scratch() -> PathBuf {
    env::var_os(SCRATCH).unwrap().into()
}

fn lock_file(name: &str) -> File {
    File::create(scratch().join(name).with_extension("lock")).unwrap()
}

/// Waits until no other test runs a job, and keeps it so until the file is dropped. Ranks spin, so a job that
/// shared its cores would be slow, and would count other yields, sleeps and polls.
pub fn alone() -> File {
    let lock = lock_file("cores");
    lock.lock().unwrap();
    lock
}

/// Waits until no test is [`alone`], and keeps it so until the file is dropped.
pub fn sharing_cores() -> File {
    let lock = lock_file("cores");
    lock.lock_shared().unwrap();
    lock
}

/// Makes `output` with `compiler`, which lacks only its `-o`. Each distinct command runs once in a run of the tests.
pub fn compile_once(compiler: &mut Command, output: &Path) {
    let mut hasher = DefaultHasher::new();
    format!("{compiler:?}").hash(&mut hasher);
    let name = hasher.finish().to_string();
    let (compiled, lock) = (scratch().join(&name), lock_file(&name));
    lock.lock().unwrap();
    if !compiled.exists() {
        stdout_of(compiler.arg("-o").arg(&compiled));
    }
    fs::copy(compiled, output).unwrap();
}
