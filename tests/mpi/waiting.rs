//! Tests `Runtime::wait`: what wakes a sleeping rank, what a long wait reports, and when a rank yields its core.

use std::collections::HashSet;

use crate::job::Job;

/// Shell code for `Job::through` that pins a rank to the first core which the job may use.
pub const ON_ONE_CORE: &str = "exec taskset -c $(taskset -cp $$ | grep -oP ': \\K[0-9]+')";

/// Checks that a wake-up, and not a timeout, ends each call in which a program that uses `sleeping.h` sleeps. By chance
/// a call may end between two sleeps and so need no wake-up, so the job gets four runs, and a call fails the test only
/// if it is not woken in any of them.
#[track_caller]
pub fn assert_woken(job: impl Fn() -> Job) {
    let mut unwoken: Option<HashSet<String>> = None;
    for _ in 0..4 {
        let outcome = job().run();
        assert!(outcome.succeeded && outcome.counters()[&1]["timeouts"] > 0);
        let lines =
            outcome.stdout.lines().filter(|line| line.ends_with("not woken")).map(String::from);
        let left = HashSet::from_iter(
            lines.filter(|line| unwoken.as_ref().is_none_or(|all| all.contains(line))),
        );
        if unwoken.insert(left).is_empty() {
            return;
        }
    }
    panic!("only time-outs ended {unwoken:?}");
}

#[test]
fn every_sleeping_call_is_woken() {
    assert_woken(|| Job::new("programs/blocking_calls").through_btl());
    for program in ["blocking_calls", "collective_waits", "window_waits"] {
        let job = || Job::new(&format!("programs/{program}")).through_pml().through_osc();
        assert_woken(|| job().set("serve_from_thread", "0"));
    }
}

#[test]
fn a_rank_that_polls_keeps_its_core() {
    Job::new("programs/only_polls").argument("keeps").bound().pass().shows(&[("sends", 200)]);
}

#[test]
fn ranks_that_only_poll_on_one_core_take_turns() {
    let job = Job::new("programs/only_polls").argument("shares").unbound().through(ON_ONE_CORE);
    job.pass().shows(&[("sends", 200), ("yields", 200)]);
}
