//! The one wait: what wakes it, what it says, and when a rank gives its core away.

use std::collections::HashSet;

use crate::job::Job;

/// Runs a rank on the first core that the job has.
pub const ON_ONE_CORE: &str = "exec taskset -c $(taskset -cp $$ | grep -oP ': \\K[0-9]+')";

/// Checks that a wake-up ends each of the calls in which a program of `sleeping.h` sleeps. By chance one may end between
/// two sleeps, but not in every run.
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
fn a_long_wait_gives_its_reason() {
    let outcome = Job::new("programs/slow_peer").through_pml().through_osc().verbose().run();
    outcome
        .explains("rank 1 has waited for 2s in MPI_Recv for rank 0 of communicator 0, with tag 8");
    for (start, end) in [
        (
            "rank 2 has waited for 2s in MPI_Barrier for rank 0 of communicator ",
            ", in collective 2",
        ),
        ("rank 3 has waited for 2s in MPI_Win_fence for rank 0 of communicator ", ", in epoch 1"),
    ] {
        assert!(outcome.stderr.lines().any(|line| line.contains(start) && line.ends_with(end)));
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
