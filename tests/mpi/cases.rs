//! The programs in `tests/cases/core`, with single copy on and off.

use crate::built::is_through_btl;
use crate::job::{Cores, Job};

/// Of two lists of counters, the second is for ob1 and osc/rdma.
macro_rules! cases {
    ($($(#[$kind:ident])? $name:ident $(by $check:ident)?: $([$($counter:ident >= $least:expr),+])+ $(=> $kernel:ident)?;)*) => {$(
        mod $name {
            use super::*;

            fn run(single_copy: &str) -> crate::outcome::Outcome {
                let job = Job::new(concat!("cases/core/", stringify!($name)));
                let outcome = job.cores(Cores::Own).set("single_copy", single_copy).pass();
                let minimums: &[&[_]] = &[$(&[$((stringify!($counter), $least)),+]),+];
                outcome.shows(minimums[if is_through_btl() { minimums.len() - 1 } else { 0 }]);
                $(outcome.$check();)?
                outcome
            }

            #[test($($kind)?)]
            fn with_single_copy() {
                run("auto").shows(&[$((stringify!($kernel), 1))?]);
            }

            #[test($($kind)?)]
            fn without_single_copy() {
                let outcome = run("off");
                assert_eq!(outcome.total("single_copies") + outcome.total("single_copy_refusals"), 0);
            }
        }
    )*};
}

// Of a burst, all waits in rsamsh's own queue but for one ring of 128 slots.
cases! {
    atomic_hinted: [atomics >= 48_000] [atomics >= 12_000, gets >= 16_000];
    atomic_values: [atomics >= 60] [atomics >= 28, gets >= 36];
    burst_backlog: [sends >= 200_000, queued_sends >= 200_000 - 128 - 4];
    burst_order: [sends >= 300_000];
    cas_counter: [atomics >= 960] [puts >= 360, gets >= 360];
    cma_denied: [sends >= 80, gets >= 48] => single_copy_refusals;
    #[slow] flood_memory: [sends >= 1_300_000];
    #[slow] huge_message: [puts >= 1, gets >= 2] => single_copies;
    no_leftovers: [connections >= 12];
    random_traffic: [sends >= 1, puts >= 1, gets >= 1, atomics >= 1, connections >= 12];
    shm_budget: [connections >= 30, collectives >= 30] [connections >= 30, gets >= 30];
    strided: [puts >= 8, gets >= 8, atomics >= 8] [puts >= 50_000, gets >= 50_000, atomics >= 50_000];
    threads by accounts_for_threads: [sends >= 3200];
}
