//! Tests of the PML's protocols that need no Open MPI. Two to four ranks run random programs in one process, over real
//! shared memory and under a seeded scheduler, and a plain model of MPI judges every byte and status.
//!
//! Each test chooses the parameters, and names the protocols and events that its runs must have shown.

mod inner;
mod model;
mod rank;
mod scheduler;
pub mod stand_ins;

use std::ops::Range;
use std::sync::Mutex;

use config::{Settings, Transport};
use opal::pml::call::Kind;
use runtime::Client;
use shm::{RtsTable, lock};

use rank::{Job, PRIVATE, Process, Rank};
use stand_ins::{Buffer, Call, Communicator, Request, Tally};

/// Names the seed if a run fails.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the run with seed {} has failed", self.0);
        }
    }
}

fn defaults() -> Settings {
    Settings { transport: Transport::Shm, ..Settings::default() }
}

/// Runs the random programs once, with messages of up to `longest` bytes, and adds what happened to `tally`.
fn run(processes: &[Process], seed: u64, longest: usize, tally: &mut Tally) {
    let job = Mutex::new(Job::default());
    lock(&job).unsettled = processes.len() as isize;
    let ranks = (0..processes.len()).map(|own| Rank::new(processes, own, &job, longest));
    let tallies = scheduler::run(seed, ranks.map(|rank| || rank.run()).collect());
    lock(&job).history.check();
    for (event, count) in tallies.into_iter().flatten() {
        *tally.entry(event).or_default() += count;
    }
}

/// Lets the last control messages arrive, after which no PML may hold a send, a receive or a message.
fn check_nothing_is_left(processes: &[Process]) {
    let is_clean = |Process { pml, .. }: &Process| !pml.has_unfinished() && !pml.has_unexpected();
    let becomes_clean = (0..100_000).any(|_| {
        processes.iter().for_each(|process| process.runtime.poll());
        processes.iter().all(is_clean)
    });
    assert!(becomes_clean, "a PML still holds a request or a message");
}

/// Runs each seed in a new job.
fn simulate(settings: &Settings, seeds: Range<u64>, longest: usize) -> Tally {
    let mut tally = Tally::new();
    for seed in seeds.map(Seed) {
        let processes = Process::connected(2 + seed.0 as usize % 3, settings);
        run(&processes, seed.0, longest, &mut tally);
        check_nothing_is_left(&processes);
    }
    tally
}

#[track_caller]
fn assert_seen(tally: &Tally, events: &[&str]) {
    for event in events {
        assert!(tally.contains_key(event), "no run has shown \"{event}\": {tally:#?}");
    }
}

#[test]
fn every_protocol_delivers_what_mpi_demands() {
    let tally = simulate(&defaults(), 0..120, 100_000);
    assert_seen(
        &tally,
        &[
            "the fast path",
            "EAGER in a slot",
            "EAGER in a bulk buffer",
            "FIRST in a bulk buffer",
            "NEXT",
        ],
    );
    assert_seen(
        &tally,
        &["RTS with data", "RTS", "a get", "FIN", "CTS", "DATA", "a rendezvous with the own rank"],
    );
    assert_seen(
        &tally,
        &[
            "pml_unexpected",
            "a truncated receive",
            "a probe",
            "a matched probe",
            "a request finished by the deputy",
        ],
    );
    assert_seen(
        &tally,
        &[
            "a buffered copy",
            "a cancelled receive",
            "a cancelled send",
            "CANCEL",
            "a cancel that did not end its send at once",
        ],
    );
    assert_seen(
        &tally,
        &["pml_forwarded", "a held receive", "a remote probe", "a forwarded receive cancelled"],
    );
    let (started, copied) = (tally["ZERO_COPY"], tally["mapped_copies"]);
    assert!(copied < started, "none of {started} zero-copy sends was recalled");
}

#[test]
fn tiny_rings_and_pieces_keep_the_order() {
    let settings = Settings {
        ring_slots: 2,
        chunk_size: 256,
        eager_limit: 1024,
        bulk_quota: 1024,
        ..defaults()
    };
    assert_seen(
        &simulate(&settings, 100..115, 3000),
        &["queued_sends", "NEXT", "DATA", "a cancelled send"],
    );
}

#[test]
fn a_starved_pool_sends_everything_through_the_slots() {
    let settings = Settings { bulk_size: 0, eager_limit: 512, ..defaults() };
    assert_seen(
        &simulate(&settings, 200..215, 1500),
        &["FIRST in a slot", "NEXT", "DATA", "a get"],
    );
}

#[test]
fn a_pool_that_peers_compete_for_loses_nothing() {
    let settings = Settings { bulk_size: 128 << 10, ..defaults() };
    assert_seen(
        &simulate(&settings, 300..310, 70_000),
        &["queued_sends", "FIRST in a bulk buffer", "DATA"],
    );
}

#[test]
fn backpressure_holds_senders_back_and_never_for_good() {
    let settings = Settings { eager_budget: 16 << 10, ..defaults() };
    let events =
        ["a rendezvous forced by backpressure", "a poll with the budget spent", "queued_sends"];
    assert_seen(&simulate(&settings, 400..420, 70_000), &events);
}

#[test]
fn a_sender_with_no_word_left_in_its_rts_table_cancels_by_asking() {
    let processes = Process::connected(2, &defaults());
    let Process { pml, runtime, .. } = &processes[0];
    let buffer = Buffer { address: 1, len: 0, has_gaps: false };
    let call = Call {
        kind: Kind::Synchronous,
        buffer,
        communicator: Communicator(PRIVATE),
        rank: 0,
        tag: 0,
    };
    let unmatched = Vec::from_iter((0..RtsTable::LEN).map(|_| {
        let handle = pml.start_send(runtime, &call).unwrap().unwrap().unwrap();
        runtime.poll();
        handle
    }));
    let mut tally = Tally::new();
    for seed in (500..520).map(Seed) {
        run(&processes, seed.0, 10_000, &mut tally);
    }
    assert_seen(&tally, &["CANCEL_ACK"]);
    unmatched.iter().for_each(|handle| pml.cancel(Request(&handle.0)));
    check_nothing_is_left(&processes);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let [first, second] = [(); 2].map(|()| simulate(&defaults(), 600..603, 100_000));
    assert_eq!(first, second);
}
