//! Tests windows and `MPI_Alloc_mem`. A test that does not name an osc runs through rsamsh's own, and runs through
//! osc/rdma if `RSAMSH_THROUGH_BTL` is set.

use crate::job::Job;
use crate::outcome::Outcome;

/// A job that always uses rsamsh's osc, because the program is about that osc or osc/rdma fails it.
fn own(path: &str) -> Job {
    Job::new(path).through_osc()
}

impl Outcome {
    /// Checks the floors in `own` if rsamsh's osc served the windows, and else the floors in `rdma`.
    #[track_caller]
    pub fn shows_by_osc(&self, own: &[(&str, u64)], rdma: &[(&str, u64)]) -> &Self {
        self.shows(if self.total("windows") > 0 { own } else { rdma })
    }

    /// How many of the operations that `counter` counts went to their target as messages, not through mapped memory.
    fn shipped(&self, counter: &str) -> u64 {
        self.total(counter) - self.total(&format!("mapped_{counter}"))
    }
}

#[test]
fn a_lone_rank_has_every_flavour() {
    own("cases/windows/lone_window").pass().shows(&[("windows", 4), ("mapped_atomics", 8)]);
}

#[test]
fn a_dynamic_window_takes_a_thousand_regions() {
    assert_eq!(own("cases/windows/many_regions").pass().shipped("gets"), 4000);
}

#[test]
fn pairs_accumulate_with_their_padding() {
    let outcome = own("cases/windows/pair_accumulate").pass();
    // Each accumulate is either done in the target's mapped memory, or ends in a put of the result.
    assert!(
        outcome.shows(&[("windows", 96), ("mapped_atomics", 1)]).total("puts")
            + outcome.total("mapped_atomics")
            >= 96
    );
}

#[test]
fn compiled_types_are_right_when_replaced_and_pairs_keep_their_padding() {
    let job = own("programs/compiled_types");
    let uses = job.constant("ROUNDS") * job.constant("USES");
    let outcome = job.pass();
    outcome.shows(&[("mapped_atomics", 4 * uses), ("mapped_gets", 4 * uses)]);
    assert!(outcome.shipped("atomics") >= 4 * uses);
}

#[test]
fn posts_and_starts_pair_up() {
    Job::new("cases/windows/pscw_groups").pass().shows_by_osc(&[("puts", 2000)], &[("puts", 500)]);
}

#[test]
fn a_result_may_have_gaps() {
    assert_eq!(own("cases/windows/strided_fetch").pass().shipped("atomics"), 14);
}

#[test]
fn every_part_is_aligned() {
    own("cases/windows/window_alignment").pass().shows(&[("windows", 72)]);
}

#[test]
fn every_operation_is_right_on_every_type() {
    let outcome = own("programs/window_types").pass();
    assert!(outcome.shows(&[("mapped_atomics", 1000)]).shipped("atomics") >= 1000);
}

#[test]
fn wrong_calls_get_their_class_and_touch_nothing() {
    own("programs/window_errors").pass().shows(&[("windows", 14)]);
}

#[test]
fn windows_are_many_and_cheap_and_may_be_left() {
    own("programs/many_windows").pass().shows(&[("windows", 10_000), ("mapped_puts", 10_000)]);
}

#[test]
fn threads_share_a_window() {
    Job::new("programs/window_threads").unbound().pass().shows(&[("atomics", 1000), ("puts", 500)]);
}

fn random(seed: &str, epochs: &str) -> Job {
    Job::new("programs/random_windows").argument(seed).argument(epochs)
}

#[test]
fn a_random_mix_of_every_call_agrees_with_its_model() {
    for (seed, ranks) in [("1", 1), ("2", 2), ("3", 3), ("4", 5)] {
        let outcome = random(seed, "15").through_osc().ranks(ranks).pass();
        outcome.shows(&[("mapped_puts", 10), ("mapped_gets", 10), ("mapped_atomics", 50)]);
        assert!(
            ranks == 1 || ["puts", "gets", "atomics"].iter().all(|kind| outcome.shipped(kind) > 5)
        );
    }
}

#[test]
fn a_random_mix_is_right_when_every_target_is_distant() {
    let job = random("8", "40").through_osc().ranks(3).set("far_latency", "0ns");
    job.pass().shows(&[("mapped_puts", 30)]);
}

#[test]
fn a_random_mix_is_right_when_everything_is_short() {
    let job =
        random("5", "8").through_osc().ranks(2).set("ring_slots", "2").set("bulk_quota", "1k");
    let job = job.set("chunk_size", "256").set("max_operations", "1").set("single_copy", "off");
    assert!(job.set("alloc_mem_max", "0").pass().shipped("atomics") > 50);
}

#[test]
fn a_random_mix_is_right_through_osc_rdma_beside_the_pml() {
    needs!(ABOVE_OB1);
    let job = random("6", "5").ranks(2).through_pml().mca("osc", "rdma,sm");
    assert_eq!(
        job.pass().shows(&[("puts", 10), ("gets", 10), ("atomics", 10)]).total("windows"),
        0
    );
}

#[test]
fn a_rank_sleeps_in_every_wait_on_a_window() {
    let outcome = own("programs/window_waits").set("serve_from_thread", "0").pass();
    assert!(outcome.counters()[&1]["sleeps"] >= 2 * 7);
}

#[test(slow)]
fn every_wait_notices_a_death() {
    for call in ["lock", "fence", "wait", "flush"] {
        let outcome = own("programs/window_death").argument(call).argument("hidden").run();
        outcome.assert_ended_by(&["error: rank 1 lost rank 2: "]);
    }
}

#[test]
fn under_ulfm_a_wait_for_the_dead_fails() {
    needs!(SERIES_5, ABOVE_OB1);
    for call in ["lock", "fence", "wait", "flush"] {
        let mut job = own("programs/window_death").argument(call).mca("async_mpi_finalize", "1");
        job.options.extend(["--with-ft", "ulfm"].map(String::from));
        let outcome = job.run();
        assert!(
            outcome.stdout.matches(" survived\n").count() == 2 && outcome.total("windows") == 2
        );
    }
}

#[test]
fn if_one_rank_lacks_the_memory_all_use_another_osc() {
    let outcome = own("programs/window_refused").verbose().run();
    outcome.explains("rank 1 leaves a window to another osc: cannot make shared memory: File too large (os error 27); raise the limit on file size (ulimit -f)");
    assert_eq!([outcome.total("windows"), outcome.total("arena_blocks")], [2, 2]);
}

#[test]
fn whatever_keeps_the_btl_out_keeps_the_osc_and_the_pool_out() {
    let outcome =
        own("cases/windows/alloc_mem").mca("btl", "^rsamsh,ofi,uct,openib").verbose().run();
    assert!(outcome.succeeded && !outcome.stderr.contains("rsamsh: "));
}

#[test]
fn the_pool_serves_as_malloc_does() {
    Job::new("cases/windows/alloc_mem").pass().shows(&[("arena_blocks", 1_000_000)]);
}

#[test]
fn long_messages_of_the_arena_need_no_kernel() {
    Job::new("programs/arena").set("overlap_max", "0").pass().shows(&[("mapped_copies", 20)]);
    Job::new("programs/arena").pass().shows(&[("mapped_copies", 1)]);
    let outcome = Job::new("programs/arena").set("single_copy", "off").pass();
    assert_eq!(outcome.shows(&[("mapped_copies", 20)]).total("single_copies"), 0);
}

#[test]
fn an_eager_message_of_the_arena_is_zero_copy_if_its_receiver_waits() {
    let job = Job::new("programs/zero_copy_sends").through_pml().set("patience", "200ms");
    let outcome = job.pass();
    assert_eq!(
        outcome.shows(&[("mapped_copies", 50), ("pml_unexpected", 10)]).total("pml_rendezvous"),
        0
    );
}

#[test]
fn memory_that_cannot_be_mapped_counts_as_private() {
    let outcome = own("programs/arena").argument("no-room").through_pml().pass();
    outcome.shows(&[("collectives", 2)]);
    assert_eq!((outcome.counters()[&1]["mapped_copies"], outcome.shipped("atomics")), (0, 1000));
}

#[test]
fn the_pool_can_be_switched_off_or_limited() {
    for job in [
        Job::new("programs/arena").mca("mpool", "^rsamsh"),
        Job::new("programs/arena").set("alloc_mem_max", "1m"),
    ] {
        let outcome = job.pass();
        assert_eq!([outcome.total("arena_blocks"), outcome.total("mapped_copies")], [0, 0]);
    }
}
