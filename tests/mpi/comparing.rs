//! Tests `rsamsh compare`, and that an interrupted command leaves nothing behind.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::built::{plugin, prefix, tool};
use crate::command::rsamsh;
use crate::job::{Job, alone};
use crate::running::{eventually, family, running, signal};

/// `rsamsh compare` with `options`, on a plain `mpirun` of two ranks of `job`, to which the program is still to be added.
fn compare(job: &Job, options: &str) -> Command {
    let mut command = rsamsh(&format!("compare {options} --"));
    command.arg(tool("mpirun")).args(["--allow-run-as-root", "--oversubscribe", "-n", "2"]);
    command.current_dir(&job.folder).env("HOME", job.folder.path()).stdin(Stdio::null());
    command
}

/// The exit status, and all that was printed.
fn ending(command: &mut Command) -> (i32, String) {
    let _alone = alone();
    crate::released::ending(command)
}

#[test]
fn a_comparison_gives_a_ratio_and_proves_who_carried_the_traffic() {
    let job = Job::new("programs/profiled");
    let (status, printed) = ending(compare(&job, "--rounds 2 --json out.json").arg("./profiled"));
    assert!(status == 0 && printed.contains("with 95% confidence"));
    assert!(printed.contains("The outputs are the same (1 line)."));
    let json = fs::read(job.folder.path().join("out.json")).unwrap();
    let json: Value = serde_json::from_slice(&json).unwrap();
    assert!(json["format"] == "rsamsh-comparison" && json["version"] == 1);
    assert_eq!(json["seconds_without"].as_array().unwrap().len(), 2);
    let least = 2 * job.constant("ROUNDS");
    for kind in ["messages", "collectives", "one_sided_calls"] {
        assert!(json["carried"][kind].as_u64().unwrap() >= least, "{kind}");
    }
}

/// Only the runs without rsamsh have `OMPI_MCA_btl` set, which lets a rank print something else in them.
#[test]
fn outputs_that_differ_are_shown_and_a_time_is_read_from_them() {
    let job = Job::new("programs/profiled");
    let script = r#"./profiled; [ "$OMPI_MCA_btl" ] && echo "took 3 s" && echo sum 1.5 && exit; echo took 1.5 s; echo sum 1.25"#;
    let (status, printed) =
        ending(compare(&job, "--rounds 2 --seconds took").args(["sh", "-c", script]));
    assert_eq!(status, 3);
    for words in
        ["it is 2.00 times as fast", "outputs DIFFER", "without: sum 1.5\n", "with:    sum 1.25\n"]
    {
        assert!(printed.contains(words), "{words}");
    }
}

#[test]
fn a_command_that_cannot_be_compared_gets_the_cause() {
    let job = Job::new("programs/profiled");
    for (program, words) in [
        ("true", "no rank printed rsamsh's counters"),
        ("false", "with rsamsh, the command ended with exit status"),
    ] {
        let (status, printed) = ending(compare(&job, "--json out.json").arg(program));
        assert!(
            status == 1 && printed.contains(words) && !job.folder.path().join("out.json").exists()
        );
    }
}

#[test(slow)]
fn srun_is_compared_too() {
    needs!(HOSTS, SLURM, SYSTEMS_LIBC);
    let mut job = Job::new("programs/profiled").under_slurm();
    let command = [plugin().with_file_name("rsamsh"), "compare".into(), "--rounds=1".into()];
    let words = command.into_iter().chain(["--openmpi".into(), prefix(), "--".into()]);
    job.wrapper.extend(words.map(|word| word.display().to_string()));
    let outcome = job.run();
    assert!(outcome.succeeded && outcome.stdout.contains("one-sided calls of 3 ranks."));
}

/// Interrupts `command` once two ranks of `program` run, and checks that no file and no process is left.
fn assert_leaves_nothing(command: &mut Command, program: &str) {
    let (temporary, results, _alone) =
        (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), alone());
    command.env("TMPDIR", temporary.path()).current_dir(&results);
    let mut child = command.spawn().unwrap();
    let has_started = || running(child.id(), program).len() >= 2;
    eventually(|| has_started().then_some(()).ok_or("no rank has started".to_owned()));
    let processes = family(child.id());
    signal(child.id(), Signal::INT);
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    let left =
        |folder: &Path| Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    assert_eq!([left(temporary.path()), left(results.path())].concat(), [""; 0].map(Path::new));
    let is_alive = |process: &u32| fs::read_link(format!("/proc/{process}/exe")).is_ok();
    eventually(|| {
        processes.iter().find(|it| is_alive(it)).map_or(Ok(()), |it| Err(format!("{it} is left")))
    });
}

#[test]
fn an_interrupted_comparison_leaves_nothing() {
    let job = Job::new("programs/hangs");
    let mut command = compare(&job, "--json out.json");
    assert_leaves_nothing(command.arg(job.folder.path().join("hangs")).arg("talking"), "hangs");
}

#[test(slow)]
fn an_interrupted_bench_leaves_nothing() {
    assert_leaves_nothing(&mut rsamsh("bench standard --json out.json --svg out.svg"), "mpibench");
}
