//! Tests behaviour that programs get from Open MPI's own components, and so must also get from rsamsh.

use crate::job::Job;

pub fn case(name: &str) -> Job {
    Job::new(&format!("cases/drop-in/{name}"))
}

fn own(path: &str) -> Job {
    Job::new(path).through_pml().through_osc()
}

/// Makes a test of each program in `tests/cases/drop-in`. The counters show that the program took the path that it is
/// about.
macro_rules! cases {
    ($($(#[$kind:ident])? $name:ident: $($counter:ident >= $least:expr),+;)*) => {$(
        #[test($($kind)?)]
        fn $name() {
            let job = case(stringify!($name)).through_pml().through_osc();
            job.pass().shows(&[$((stringify!($counter), $least)),+]);
        }
    )*};
}

cases! {
    all_send_first: pml_unexpected >= 1000;
    bsend_reuse: pml_sends >= 100;
    cancel_after_burst: queued_sends >= 1;
    empty_part: windows >= 7 * 3;
    failed_swap_stores_nothing: mapped_atomics >= 2 * 200_000;
    fork_snapshot: arena_blocks >= 1;
    free_beside_backlog: pml_unexpected >= 1000;
    freed_board: collectives >= 2 * 9, mapped_copies >= 1;
    last_to_arrive: collectives >= 1, pml_sends >= 1;
    #[slow] pool_held_by_others: pml_sends >= 100;
    #[slow] rare_polls: pml_rendezvous >= 1;
    reader_behind_writer: windows >= 3;
    seen_after_barrier: collectives >= 1, pml_sends >= 1;
    stale_message: pml_sends >= 1;
    swap_into_compare: mapped_atomics >= 5, atomics >= 6;
}

#[test]
fn session_maxloc() {
    needs!(SERIES_5, ABOVE_OB1);
    let outcome = case("session_maxloc").through_osc().pass();
    outcome.shows(&[("windows", 2), ("mapped_atomics", 1), ("puts", 1)]);
}

#[test]
fn mismatched_collectives_name_both_calls() {
    let outcome = case("mismatched_collectives").through_pml().run();
    assert!(outcome.stdout.contains("ok mismatched_collectives\n"));
    assert!(outcome.stderr.contains("rank 1 called MPI_Allreduce (Sum of 8 bytes of F64), but rank 0 called MPI_Bcast with root 0"));
    for (kind, calls) in [
        ("call", ["MPI_Barrier", "MPI_Allreduce (Sum"]),
        ("operation", ["MPI_Allreduce (Sum", "MPI_Allreduce (Max"]),
        ("length", ["(Sum of 400000 bytes", "(Sum of 800000 bytes"]),
        (
            "short",
            ["MPI_Bcast with root 0 to receive 24 bytes", "MPI_Bcast with root 0 to send 16"],
        ),
        ("no-root", ["MPI_Bcast with root 0", "MPI_Bcast with root 1"]),
        ("two-roots", ["MPI_Bcast with root 0", "MPI_Bcast with root 1"]),
    ] {
        // A mismatch of roots shows late or not at all while calls go by messages.
        let early = (!kind.contains("root")).then(|| own("programs/mismatches").argument("early"));
        for job in early.into_iter().chain([own("programs/mismatches")]) {
            let outcome = job.argument(kind).run();
            assert!(outcome.succeeded && outcome.stdout.ends_with("ok mismatches\n"));
            assert!(
                outcome.stderr.lines().any(|line| calls.iter().all(|call| line.contains(call)))
            );
        }
    }
    let outcome = own("programs/mismatches").argument("early").argument("two-roots").run();
    assert!(
        outcome.succeeded && outcome.stderr.contains("in collective 2, where this rank did not")
    );
}

#[test]
fn an_empty_part_among_gaps_has_no_address() {
    own("programs/empty_with_gaps").pass().shows(&[("windows", 2)]);
}

#[test]
fn a_short_buffered_send_is_never_refused() {
    own("programs/short_bsends").pass().shows(&[("pml_sends", 5000), ("queued_sends", 4000)]);
}

#[test]
fn the_writer_of_a_lock_does_not_starve() {
    own("programs/writer_among_readers").pass().shows(&[("windows", 4), ("mapped_gets", 6)]);
}

#[test]
fn an_empty_member_that_widens_a_struct_leaves_gaps() {
    own("programs/empty_member").pass().shows(&[("pml_sends", 1), ("collectives", 2), ("puts", 1)]);
}

#[test(slow)]
fn address_sanitizer_reports_what_it_does_without_rsamsh() {
    needs!(SYSTEMS_LIBC, X86_64);
    let outcome = own("programs/sanitized").argument("none").pass();
    outcome.shows(&[("pml_rendezvous", 1), ("collectives", 2), ("mapped_gets", 2)]);
    for fault in ["receive", "long-receive", "allreduce", "get", "block"] {
        let outcome = own("programs/sanitized").argument(fault).run();
        assert!(
            !outcome.succeeded && outcome.stderr.contains("AddressSanitizer: heap-buffer-overflow")
        );
    }
}

#[test]
fn memory_follows_what_is_under_way() {
    own("programs/little_memory").pass().shows(&[("collectives", 2 * 500 * 9)]);
}

#[test(slow)]
fn a_wide_job_fits_two_gigabytes_of_address_space() {
    let job = own("cases/core/shm_budget").ranks(65).through("ulimit -v 2000000 && exec");
    job.pass().shows(&[("connections", 65 * 64)]);
}

#[test]
fn a_window_is_made_where_only_some_ranks_have_the_osc() {
    needs!(ABOVE_OB1);
    let mut job = Job::new("cases/core/cas_counter").through_pml();
    job.mca.remove("osc");
    let job = job.through(
        "export OMPI_MCA_osc=$([[ $OMPI_COMM_WORLD_RANK == 1 ]] || echo rsamsh,)rdma,sm; exec",
    );
    let outcome = job.run();
    assert!(outcome.succeeded && outcome.shows(&[("puts", 360)]).total("windows") == 0);
}
