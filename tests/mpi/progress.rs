//! Tests that traffic moves while a rank computes outside MPI, waits, shares a core or is stopped.

use crate::job::Job;

#[test]
fn a_busy_target_answers_puts_and_gets() {
    let outcome = Job::new("cases/progress/busy_target").pass();
    outcome.shows(&[("puts", 5), ("gets", 5), ("served_by_thread", 8)]);
}

#[test]
fn a_busy_target_answers_atomics_behind_an_unread_message() {
    let outcome = Job::new("cases/progress/busy_counter").pass();
    outcome.shows(&[("atomics", 100), ("served_by_thread", 100)]);
}

#[test]
fn serving_from_the_thread_can_be_switched_off() {
    let job = Job::new("cases/progress/busy_counter").argument("unserved");
    let outcome = job.set("serve_from_thread", "0").pass();
    assert_eq!(outcome.shows(&[("atomics", 100)]).total("served_by_thread"), 0);
}

#[test]
fn ranks_on_one_core_hand_it_over() {
    Job::new("cases/progress/shared_core").pass().shows(&[("sends", 40_000), ("yields", 1)]);
}

#[test]
fn connecting_and_receiving_need_no_mpi_call_from_the_peer() {
    let outcome = Job::new("programs/away").set("serve_from_thread", "0").pass();
    assert_eq!(
        outcome.shows(&[("connections", 2), ("single_copies", 1)]).total("served_by_thread"),
        0
    );
    Job::new("programs/away").set("single_copy", "off").pass().shows(&[("served_by_thread", 1)]);
}

#[test]
fn the_service_thread_takes_no_signal_from_outside_and_survives_fork() {
    Job::new("programs/fork_and_signals").pass().shows(&[("served_by_thread", 1)]);
}

#[test]
fn a_waiting_rank_sleeps_and_a_testing_one_does_not() {
    let outcome =
        Job::new("programs/long_wait").argument("51").set("serve_from_thread", "0").pass();
    assert!(outcome.counters()[&1]["sleeps"] > 50);
}

#[test]
fn a_rank_sleeps_in_every_blocking_call() {
    assert!(Job::new("programs/blocking_calls").pass().counters()[&1]["sleeps"] >= 2 * 12);
}

#[test]
fn a_wait_does_not_need_the_loaders_lock() {
    let job = Job::linked("programs/loader_lock", &["programs/late_threads"]);
    job.with_library("programs/constructor").pass().shows(&[("sleeps", 2), ("receives", 2)]);
}

#[test]
fn sleeping_can_be_switched_off() {
    assert_eq!(Job::new("programs/long_wait").set("sleep", "off").pass().total("sleeps"), 0);
}

#[test]
fn a_peer_that_never_answers_ends_the_job_with_the_cause_and_the_cure() {
    let outcome = Job::new("programs/stopped_peer").set("connect_timeout", "200ms").run();
    let message = "rsamsh: error: rank 0 lost rank 1: it did not answer within 200ms; if it is only \
                   stopped, raise btl_rsamsh_connect_timeout";
    assert!(!outcome.succeeded && outcome.stderr.contains(message));
}

#[test(slow)]
fn a_rank_that_waits_is_not_held_up_by_one_that_computes() {
    for name in ["away_sender", "away_collective"] {
        let job = Job::new(&format!("cases/overlap/{name}")).through_pml();
        job.pass().shows(&[("served_by_thread", 10)]);
    }
}

fn absent(ranks: usize) -> Job {
    Job::new("programs/absent_ranks").through_pml().ranks(ranks)
}

#[test]
fn a_waiter_finishes_every_transfer_and_collective_of_an_absent_rank() {
    for job in [absent(2), absent(2).argument("threads"), absent(2).set("single_copy", "off")] {
        job.pass().shows(&[("served_by_thread", 1000), ("collectives", 100)]);
    }
}

#[test(slow)]
fn deputies_call_the_deputies_that_they_wait_for() {
    let outcome = absent(6).pass();
    assert!(outcome.counters().values().all(|rank| rank["served_by_thread"] > 0));
}

#[test]
fn without_a_deputy_a_rank_finishes_its_part_when_it_is_back() {
    let switched_off = absent(2).argument("unhelped").set("serve_from_thread", "0");
    assert_eq!(switched_off.pass().shows(&[("pml_sends", 1000)]).total("served_by_thread"), 0);
    let outcome = absent(2).argument("no_membarrier").verbose().run();
    assert!(outcome.succeeded && outcome.total("served_by_thread") == 0);
    outcome.explains(
        "rank 1 moves messages only in its own calls, since the kernel refuses membarrier",
    );
}

#[test(slow)]
fn the_random_programs_are_right_with_ranks_that_leave_mpi() {
    for (ranks, patience, rounds) in [(2, "1us", "400"), (2, "20us", "400"), (5, "20us", "100")] {
        for (program, extra) in
            [("messages", "local"), ("messages", "threads"), ("collectives", "")]
        {
            let job = Job::linked(&format!("programs/random_{program}"), &["programs/absences"]);
            let job = job.through_pml().ranks(ranks).set("patience", patience);
            let job = job.argument(&ranks.to_string());
            let job = match extra {
                "" => job.argument(rounds),
                "threads" => job.argument("40").argument(extra).unbound(),
                _ => job.argument(rounds).argument(extra),
            };
            // Of three threads, one mostly polls, so that the rank is hardly ever absent.
            job.pass()
                .shows(&[(if extra == "threads" { "pml_sends" } else { "served_by_thread" }, 1)]);
        }
    }
    for (program, [first, second]) in [("mix", ["1", "9"]), ("windows", ["9", "15"])] {
        let job = Job::linked(&format!("programs/random_{program}"), &["programs/absences"]);
        let job = job.through_pml().ranks(2).set("patience", "1us");
        job.argument(first).argument(second).pass().shows(&[("sends", 1)]);
    }
}
