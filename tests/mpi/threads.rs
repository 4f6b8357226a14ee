//! Checks how the messages of `tests/cases/core/threads.c` travel.
//!
//! ob1 has a race that makes the number of gets vary. To fetch a long message, it goes once round the peer's RDMA
//! modules, and rereads the start of that round at each step with no lock. If another thread's send moves the start
//! meanwhile, ob1 may see rsamsh's module for windows twice and its module for messages never. It then sends that
//! message in fragments instead.

use crate::job::Job;
use crate::outcome::Outcome;

const THREADS: u64 = 4;
const SHORT: u64 = 2800;
const LONG: u64 = 400;
/// A message that is fetched by a get also takes two sends: the RTS and the FIN.
const SENDS_BESIDE_A_GET: u64 = 2;
/// A long message that is not fetched takes this many sends: 200,000 bytes in fragments of 32 KiB, and the receiver's
/// CTS.
const SENDS_IN_PIECES: u64 = 200_000_u64.div_ceil(32 << 10) + 1;

fn sends_with(gets: u64) -> u64 {
    SHORT + gets * SENDS_BESIDE_A_GET + (LONG - gets) * SENDS_IN_PIECES
}

impl Outcome {
    /// Checks that each long message was one get, or else went in pieces, and returns how many were gets.
    #[track_caller]
    pub fn accounts_for_threads(&self) -> u64 {
        // Only a send that finds its module moves the start of ob1's round, and so misleads each other thread at most
        // once. At least one in THREADS of the long messages is therefore a get.
        let gets = self.total("gets");
        if self.total("pml_sends") > 0 {
            self.shows(&[("pml_sends", SHORT + LONG), ("atomics", 400)]);
            assert_eq!(gets + self.total("early_sends"), LONG);
            return gets;
        }
        assert!((LONG / THREADS..=LONG).contains(&gets), "there were {gets} gets");
        self.shows(&[("sends", sends_with(gets)), ("atomics", 400)]);
        gets
    }
}

#[test]
fn threads_that_run_on_several_cores_lose_nothing() {
    let job = Job::new("cases/core/threads").unbound().through_pml();
    job.pass().accounts_for_threads();
    job.through_btl().pass().accounts_for_threads();
}

#[test]
fn threads_of_a_session_lose_nothing() {
    needs!(LATE_THREADS, ABOVE_OB1);
    Job::new("programs/session_threads")
        .unbound()
        .through_pml()
        .pass()
        .shows(&[("pml_sends", 153_600)]);
}

#[test]
fn a_long_message_is_either_one_get_or_eight_sends() {
    // `others` counts the sends of MPI_Init, the barriers and MPI_Finalize, which must be the same in both runs.
    let others = |outcome: Outcome| outcome.total("sends") - sends_with(outcome.total("gets"));
    let job = Job::new("cases/core/threads").through_btl();
    let usual = job.pass();
    let in_pieces = job.mca("pml_ob1_max_rdma_per_request", "0").pass();
    usual.accounts_for_threads();
    assert_eq!(in_pieces.total("gets"), 0);
    assert_eq!(others(usual), others(in_pieces));
}
