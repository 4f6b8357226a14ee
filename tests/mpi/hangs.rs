//! Tests what `rsamsh why` and the job itself say of each kind of hang in `programs/hangs.c`.

use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::built::{plugin, stdout_of};
use crate::command::rsamsh;
use crate::hosts::across;
use crate::job::Job;
use crate::running::{Running, eventually, signal};

const STUCK: &str = "rsamsh: this job has been stuck for over 1 s:\n";
const CIRCLE: &str =
    "Deadlock: rank 0 waits for rank 1, which waits for rank 0. No rank can go on.";

fn job(kind: &str, ranks: usize) -> Job {
    Job::new("programs/hangs").argument(kind).ranks(ranks).unbound().set("deadlock_after", "1s")
}

/// The lines of a report, without their indent and their times.
fn lines_of(report: &str) -> Vec<String> {
    let is_time = |word: &&str| word.parse::<u32>().is_ok();
    let without_time = |line: &str| match (line.trim().split_once(" s in "), line.trim()) {
        (Some((start, end)), _) => {
            let words = Vec::from_iter(start.split(' '));
            let verb = words.iter().rposition(|word| !is_time(word) && *word != "to").unwrap();
            format!("{} in {end}", words[..=verb].join(" "))
        }
        (None, line) => line.to_owned(),
    };
    report.lines().map(without_time).collect()
}

/// Asks about the job until the answer passes `check`, since its ranks take a while to get stuck.
#[track_caller]
fn await_answer(job: &Running, check: impl Fn(&[String]) -> bool) {
    eventually(|| {
        let output = rsamsh(&format!("why {}", job.id())).output().unwrap();
        let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!report.contains("SECRET") && !report.contains('\x1b'), "{report}");
        if check(&lines_of(&report)[1..]) { Ok(()) } else { Err(report) }
    });
}

/// Checks the answer on a job that might still go on, and that the job says nothing.
#[track_caller]
fn assert_hang(job: Job, expected: &[&str]) -> Running {
    let job = Running::start(job);
    await_answer(&job, |lines| lines == expected);
    assert!(!job.printed().contains("rsamsh"));
    job
}

/// Checks that the job reports its deadlock by itself, and that `rsamsh why` says the same.
#[track_caller]
fn assert_deadlock(job: Job, expected: &[&str]) -> Running {
    let job = Running::start(job);
    let report = eventually(|| {
        let printed = job.printed();
        let report =
            printed.split_once(STUCK).and_then(|(_, rest)| rest.split_once("The job stays"));
        report.map(|(report, _)| report.to_owned()).ok_or("there was no report".to_owned())
    });
    assert_eq!(lines_of(&report), expected);
    await_answer(&job, |lines| lines == expected);
    job
}

const WRONG_TAG: [&str; 3] = [
    "rank 0 has waited in MPI_Recv for tag 8 from rank 1 on MPI_COMM_WORLD",
    "rank 1 has waited in MPI_Recv for tag 8 from rank 0 on MPI_COMM_WORLD; a message from rank 0 with tag 7 is waiting",
    CIRCLE,
];

#[test]
fn a_wrong_tag() {
    assert_deadlock(job("tag", 2).through_pml(), &WRONG_TAG);
}

#[test]
fn a_wrong_tag_under_ob1() {
    let first = WRONG_TAG[0];
    let second = WRONG_TAG[1].split_once(';').unwrap().0;
    assert_deadlock(job("tag", 2).through_btl(), &[first, second, CIRCLE]);
}

#[test]
fn long_sends_to_each_other() {
    let line = |own, other| {
        format!(
            "rank {own} has waited in MPI_Send for rank {other} to receive tag 3 on MPI_COMM_WORLD; a message from rank \
             {other} with tag 3 on MPI_COMM_WORLD is waiting"
        )
    };
    assert_deadlock(job("sends", 2), &[&line(0, 1), &line(1, 0), CIRCLE]);
}

#[test]
fn a_ring_of_receives() {
    assert_deadlock(
        job("ring", 3),
        &[
            "rank 0 has waited in MPI_Recv for tag 1 from rank 1 on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Recv for tag 1 from rank 2 on MPI_COMM_WORLD",
            "rank 2 has waited in MPI_Recv for tag 1 from rank 0 on MPI_COMM_WORLD",
            "Deadlock: rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0. No rank can go on.",
        ],
    );
}

#[test(slow)]
fn a_ring_of_all_of_256_ranks_takes_two_lines() {
    assert_deadlock(
        job("ring", 256),
        &[
            "ranks 0-255 have waited in MPI_Recv for tag 1 from the next rank on MPI_COMM_WORLD",
            "Deadlock: rank 0 waits for rank 1, and so on through 256 ranks to rank 255, which waits for rank 0. No rank can \
             go on.",
        ],
    );
}

#[test]
fn a_wrong_communicator_whose_name_stays_text() {
    assert_deadlock(
        job("communicator", 2),
        &[
            "rank 0 has waited in MPI_Ssend for rank 1 to receive tag 5 on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Recv for tag 5 from rank 0 (1 in the communicator) on \"a\\u{1b}[2J\\nb\"; a message \
             from rank 0 with tag 5 on MPI_COMM_WORLD is waiting",
            CIRCLE,
        ],
    );
}

#[test]
fn a_wildcard_that_a_computing_rank_could_still_match() {
    assert_hang(
        job("any_source", 3),
        &[
            "rank 0 has waited in MPI_Probe for any tag from any rank on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Recv for tag 2 from rank 0 on MPI_COMM_WORLD",
            "rank 2 is computing",
            "Rank 2 holds up ranks 0 and 1: it is computing.",
        ],
    );
}

#[test]
fn waits_for_several_requests() {
    assert_deadlock(
        job("wait_any", 2),
        &[
            "rank 0 has waited in MPI_Waitany for tag 0 from rank 1 on MPI_COMM_WORLD or tag 1 from rank 1 on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Waitall for tag 0 from rank 0 on MPI_COMM_WORLD",
            CIRCLE,
        ],
    );
}

#[test]
fn a_rank_that_has_gone_on_to_finalize() {
    assert_deadlock(
        job("finalize", 2),
        &[
            "rank 0 has waited in MPI_Finalize for rank 1 to call it too",
            "rank 1 has waited in MPI_Recv for tag 4 from rank 0 on MPI_COMM_WORLD",
            CIRCLE,
        ],
    );
}

#[test]
fn a_barrier_that_lacks_a_computing_and_a_sleeping_rank() {
    assert_hang(
        job("barrier", 5),
        &[
            "ranks 0, 1 and 3 have waited in MPI_Barrier for ranks 2 and 4 to arrive on MPI_COMM_WORLD",
            "rank 2 is computing",
            "rank 4 is outside MPI, asleep or in a system call",
            "Rank 2 holds up ranks 0, 1 and 3: it is computing.",
            "Rank 4 holds up ranks 0, 1 and 3: it is outside MPI, asleep or in a system call.",
        ],
    );
}

#[test]
fn a_broadcast_whose_root_receives() {
    assert_deadlock(
        job("broadcast", 3),
        &[
            "ranks 0 and 1 have waited in MPI_Bcast for rank 2 to arrive on MPI_COMM_WORLD",
            "rank 2 has waited in MPI_Recv for tag 6 from rank 0 on MPI_COMM_WORLD",
            "Deadlock: rank 0 waits for rank 2, which waits for rank 0. No rank can go on.",
        ],
    );
}

#[test]
fn collectives_in_different_orders() {
    assert_deadlock(
        job("other_collective", 2),
        &[
            "rank 0 has waited in MPI_Barrier for rank 1 to arrive on MPI_COMM_WORLD, but rank 1 is in MPI_Iallreduce there",
            "rank 1 has waited in MPI_Wait for rank 0 to take part in MPI_Iallreduce on MPI_COMM_WORLD",
            CIRCLE,
        ],
    );
}

#[test]
fn a_communicator_that_one_rank_does_not_make() {
    assert_deadlock(
        job("duplicate", 3),
        &[
            "ranks 0 and 2 have waited in MPI_Comm_dup for rank 1 to arrive on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Recv for tag 0 from rank 2 on MPI_COMM_WORLD",
            "Deadlock: rank 1 waits for rank 2, which waits for rank 1. No rank can go on.",
        ],
    );
}

#[test]
fn locks_taken_in_opposite_orders() {
    assert_deadlock(
        job("locks", 2),
        &[
            "rank 0 has waited in MPI_Win_lock for the lock of rank 1 on \"field\", which rank 1 holds",
            "rank 1 has waited in MPI_Win_lock for the lock of rank 0 on \"field\", which rank 0 holds",
            CIRCLE,
        ],
    );
}

fn assert_stopped_holder(ranks: usize, asleep: &str) {
    let last = ranks - 1;
    assert_hang(
        job("holder", ranks),
        &[
            &format!("{asleep} outside MPI, asleep or in a system call"),
            &format!(
                "rank 1 has waited in MPI_Win_lock for the lock of rank 0 on \"field\", which rank {last} holds"
            ),
            &format!("rank {last} is stopped, by a signal or a debugger"),
            &format!("Rank {last} holds up rank 1: it is stopped, by a signal or a debugger."),
        ],
    );
}

#[test]
fn a_lock_whose_holder_is_stopped() {
    assert_stopped_holder(3, "rank 0 is");
}

#[test(slow)]
fn a_lock_whose_holder_is_one_of_many() {
    assert_stopped_holder(48, "ranks 0 and 2-46 are");
}

#[test]
fn a_fence_against_a_barrier() {
    assert_deadlock(
        job("fence", 2),
        &[
            "rank 0 has waited in MPI_Win_fence for rank 1 to arrive on \"field\"",
            "rank 1 has waited in MPI_Barrier for rank 0 to arrive on MPI_COMM_WORLD",
            CIRCLE,
        ],
    );
}

#[test]
fn an_epoch_that_is_never_posted() {
    assert_hang(
        job("epochs", 3),
        &[
            "rank 0 has waited in MPI_Win_wait for rank 2 to call MPI_Win_complete on \"field\"",
            "rank 1 is computing",
            "rank 2 has waited in MPI_Put for rank 1 to call MPI_Win_post on \"field\"",
            "Rank 1 holds up ranks 0 and 2: it is computing.",
        ],
    );
}

#[test]
fn partitions_that_nobody_sends() {
    needs!(SERIES_5);
    assert_deadlock(
        job("partitions", 2),
        &[
            "rank 0 has waited in MPI_Wait for tag 9 from rank 1 on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Wait for tag 9 from rank 0 on MPI_COMM_WORLD",
            CIRCLE,
        ],
    );
}

#[test]
fn a_sender_that_has_died() {
    let job = Running::start(job("death", 2));
    await_answer(&job, |lines| {
        lines.last().is_some_and(|line| line == "Rank 1 holds up rank 0: it has ended or died.")
    });
}

#[test]
fn a_circle_with_a_rank_that_only_tests_is_no_deadlock() {
    assert_hang(
        job("polling", 2),
        &[
            "rank 0 has polled in MPI_Test for tag 2 from rank 1 on MPI_COMM_WORLD",
            "rank 1 has waited in MPI_Wait for tag 2 from rank 0 on MPI_COMM_WORLD",
            "The waits form a circle: rank 0 waits for rank 1, which waits for rank 0. But one of these ranks may still go on \
             by itself.",
        ],
    );
}

#[test]
fn threads_that_all_wait() {
    let line = |own, tag| {
        format!(
            "rank {own} has waited in MPI_Recv for tag {tag} from rank {} on MPI_COMM_WORLD",
            1 - own
        )
    };
    assert_deadlock(
        job("threads", 2),
        &[&line(0, 0), &line(0, 1), &line(1, 0), &line(1, 1), CIRCLE],
    );
}

#[test]
fn a_wait_for_another_host() {
    needs!(HOSTS);
    let job = Running::start(across(job("remote", 4), 2));
    await_answer(&job, |lines| {
        [
            "rank 1 has waited in MPI_Recv for tag 1 from rank 2 (on another host) on MPI_COMM_WORLD",
            "Rank 1 waits for another host; run rsamsh why there too.",
        ]
        .iter()
        .all(|expected| lines.iter().any(|line| line == expected))
    });
}

#[test]
fn a_healthy_job_is_listed_and_survives_being_asked_while_stopped() {
    let healthy = [
        "ranks 0 and 1 are making MPI calls, none of which waits long",
        "No rank has been waiting for over a second.",
    ];
    let job = assert_hang(job("talking", 2), &healthy);
    let answer = stdout_of(&mut rsamsh(&format!("why {}", job.ranks()[1])));
    let number = answer.strip_prefix("Job ").unwrap().split_once(',').unwrap().0;
    let list = stdout_of(&mut rsamsh("jobs"));
    let rows = list.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let row = rows.into_iter().find(|row| row[0] == number).unwrap();
    assert_eq!([&row[1..2], &row[4..]].concat(), ["2", "running", "hangs", "talking"]);

    job.ranks().into_iter().for_each(|rank| signal(rank, Signal::STOP));
    await_answer(&job, |lines| lines[0] == "ranks 0 and 1 are stopped, by a signal or a debugger");
    job.ranks().into_iter().for_each(|rank| signal(rank, Signal::CONT));
    await_answer(&job, |lines| lines == healthy);
}

#[test]
fn another_user_sees_nothing() {
    needs!(ROOT_USER);
    let job = assert_deadlock(job("tag", 2), &WRONG_TAG);
    // The other user may be unable to reach the build folder, but can run a descriptor.
    let script =
        "setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3 \"$@\" 3<\"$0\"";
    for arguments in ["jobs".to_owned(), format!("why {}", job.id())] {
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(plugin().with_file_name("rsamsh"));
        let output = command.args(arguments.split(' ')).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.stdout.is_empty() && stderr.contains("none of your processes"), "{stderr}");
    }
}

#[test(slow)]
fn a_deadlock_is_reported_once_and_by_default() {
    let mut job = job("tag", 2);
    job.mca.remove("btl_rsamsh_deadlock_after");
    let job = Running::start(job);
    let reports = || job.printed().matches("this job has been stuck for over 10 s:").count();
    eventually(|| if reports() > 0 { Ok(()) } else { Err("there was no report".to_owned()) });
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!((reports(), job.ranks().len()), (1, 2));
}

#[test]
fn a_parameter_ends_a_deadlocked_job() {
    let outcome = job("locks", 2).set("deadlock", " Abort").run();
    assert!(!outcome.succeeded && outcome.stderr.matches(CIRCLE).count() == 1);
    assert!(outcome.stderr.contains("The job ends, since btl_rsamsh_deadlock is abort."));
}

fn assert_no_alarm(kind: &str) {
    job(kind, 2).set("deadlock", "abort").pass();
}

#[test(slow)]
fn a_slow_rank_sets_off_no_alarm() {
    assert_no_alarm("slow");
}

#[test(slow)]
fn a_late_thread_sets_off_no_alarm() {
    assert_no_alarm("late_thread");
}

#[test(slow)]
fn a_rank_that_gives_up_probing_sets_off_no_alarm() {
    assert_no_alarm("gives_up");
}

#[test(slow)]
fn a_slow_reduction_of_the_programs_sets_off_no_alarm() {
    assert_no_alarm("slow_operation");
}

#[test(slow)]
fn a_verbose_rank_says_what_it_has_long_waited_for() {
    let outcome = job("slow", 2).verbose().run();
    outcome.explains("rank 0 has waited 1s in MPI_Barrier for rank 1 to arrive on MPI_COMM_WORLD");
}
