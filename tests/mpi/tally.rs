//! How `scripts/test` counts tests, and which skips `--all` accepts.

use std::env;
use std::process::Command;

use crate::built::ROOT;

/// Whether `script` and the check of its skips succeed, and what they print.
fn tally(script: &str) -> (bool, String) {
    let script = format!("source scripts/lib/tally.sh; start_tally; {script}; check_skips");
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", &script]).arg(env::current_exe().unwrap());
    let output = bash.current_dir(ROOT).env_remove("RSAMSH_OTHER_BUILD").output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

#[track_caller]
fn assert_tally(script: &str, succeeds: bool, end: &str) {
    let (succeeded, printed) = tally(script);
    assert!(succeeded == succeeds && printed.ends_with(&format!("{end}\n")), "{printed:?}");
}

#[test]
fn a_test_that_skips_itself_everywhere_fails_the_check() {
    let test = "loading::the_other_series_is_declined_with_a_message";
    for threads in [1, 2] {
        let end = format!(
            "test {test} ... skipped, needs a build for the other series in RSAMSH_OTHER_BUILD\n\n\n\
             test {test} ... failed, it ran in no configuration\n0 passed, 1 failed, 1 skipped"
        );
        assert_tally(&format!("counted \"$0\" --test-threads {threads} {test}"), false, &end);
    }
}

#[test]
fn one_configuration_that_runs_a_test_is_enough() {
    let [skip, pass] =
        ["skipped, needs Open MPI 5.0", "ok"].map(|end| format!("counted echo 'test a ... {end}'"));
    for script in [format!("{skip}; {pass}"), format!("{pass}; {skip}")] {
        assert_tally(&script, true, "1 passed, 0 failed, 1 skipped");
    }
    assert_tally("counted echo 'test a ... ignored'", false, "0 passed, 1 failed, 1 skipped");
}

#[test]
fn only_the_probe_excuses_a_skip_that_blames_the_machine() {
    let skip = "counted echo 'test a ... skipped, needs namespaces'";
    assert_tally(&format!("unshare() {{ false; }}; {skip}"), true, "0 passed, 0 failed, 1 skipped");
    assert_tally(
        &format!("unshare() {{ true; }}; {skip}; counted echo 'test a ... ok'"),
        false,
        "this machine has namespaces\n1 passed, 1 failed, 1 skipped",
    );
}

#[test]
fn a_failure_is_counted_once_with_or_without_a_verdict() {
    for script in ["counted sh -c 'echo test a ... FAILED; false'", "counted false", "false"] {
        assert_tally(script, false, "0 passed, 1 failed, 0 skipped");
    }
}
