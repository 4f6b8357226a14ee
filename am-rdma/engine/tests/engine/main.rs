//! Tests one origin against one target, over an in-process channel that refuses sends and copies at random.

mod bytes;
mod wire;

use std::time::{Duration, Instant};

use am_rdma_engine::{AddressSpace, Fault, Input, Kind, Origin, Strided, Target, Trusted, Work};
use config::{Settings, SingleCopy};
use kernels::{Action, Datatype, Op, Word};
use shm::{Layout, Run};

use bytes::{Bytes, address_space, trusted};
use wire::{PEER, Wire};

const CHUNK: usize = 256;
const DIRECT: usize = 4096;

type Outcomes = Vec<(usize, Result<(), Fault>)>;

struct Pair {
    origin: Origin<Wire, Wire, Trusted<usize>>,
    target: Target<Wire, Wire, AddressSpace>,
    requests: Wire,
    replies: Wire,
}

impl Pair {
    fn new(seed: u64, single_copy: SingleCopy) -> Self {
        let settings = Settings {
            single_copy,
            chunk_size: CHUNK,
            single_copy_min: DIRECT,
            single_copy_chunk: DIRECT,
            patience: Duration::from_micros(1),
            ..Settings::default()
        };
        let [requests, replies] = Wire::pair(seed);
        let origin = Origin::new(&settings, requests.clone(), replies.clone());
        let target = Target::new(&settings, requests.clone(), replies.clone(), address_space());
        Self { origin, target, requests, replies }
    }

    /// Polls the origin until every operation has completed, and the target whenever `target_runs` returns true.
    /// Returns the outcomes, sorted by token.
    fn finish(&mut self, mut target_runs: impl FnMut() -> bool) -> Outcomes {
        let (deadline, mut outcomes) = (Instant::now() + Duration::from_secs(30), Vec::new());
        while !self.origin.is_idle() {
            if target_runs() {
                self.target.progress(true);
            }
            self.origin.progress();
            outcomes.extend(std::iter::from_fn(|| self.origin.take_completion()));
            assert!(Instant::now() < deadline, "it never finished");
        }
        outcomes.sort_by_key(|(token, _)| *token);
        outcomes
    }

    fn start(&mut self, address: u64, work: Work, token: usize) {
        self.origin.start(PEER, trusted(address, work, token));
    }

    fn run(&mut self, remote: u64, work: Work) -> Result<(), Fault> {
        self.start(remote, work, 0);
        let [(0, outcome)] = self.finish(|| true)[..] else { panic!("not one completion") };
        outcome
    }

    /// Starts a put or a get, and returns its source and its destination.
    fn transfer(&mut self, token: usize, is_put: bool, len: usize) -> [Bytes; 2] {
        let mut random = fastrand::Rng::with_seed(token as u64);
        let content: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
        let (from, to) = (Bytes::new(&content), Bytes::new(&vec![0; len]));
        match is_put {
            true => self.start(to.remote(0), Work::Put(from.source()), token),
            false => self.start(from.remote(0), Work::Get(to.sink()), token),
        }
        [from, to]
    }
}

fn atomic(op: Op, datatype: Datatype, operand: u64, result: Option<Bytes>) -> Work {
    let action = Action { op, datatype, fetches: result.is_some() };
    Work::Atomic(Word { action, operand, compare: 6 }, result.unwrap_or(Bytes::new(&[])).sink())
}

#[test]
fn every_operation_completes_once_and_right_whatever_is_refused() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let modes =
            [SingleCopy::Auto, SingleCopy::Auto, SingleCopy::Get, SingleCopy::Put, SingleCopy::Off];
        let mut pair = Pair::new(seed, modes[seed as usize % 5]);
        for wire in [&pair.requests, &pair.replies] {
            wire.refused_percent.set(random.u32(..90));
            wire.copies_left.set(random.usize(..60));
        }
        let (counter, mut transfers) = (Bytes::new(&[0; 8]), Vec::new());
        for token in 0..20 {
            transfers.push(pair.transfer(
                2 * token,
                random.bool(),
                random.usize(..40_000) >> random.u32(..4).pow(2),
            ));
            let add = atomic(Op::Sum, Datatype::U64, 1, None);
            pair.start(counter.remote(0), add, 2 * token + 1);
        }
        let presence = random.u32(1..100);
        let outcomes = pair.finish(|| random.u32(..100) < presence);
        assert!(outcomes.into_iter().eq((0..40).map(|token| (token, Ok(())))), "seed {seed}");
        assert!(transfers.iter().all(|[from, to]| from.to_vec() == to.to_vec()), "seed {seed}");
        assert_eq!(counter.to_vec(), 20u64.to_ne_bytes());
        assert_eq!(pair.requests.rejections.get() + pair.replies.rejections.get(), 0);
    }
}

#[test]
fn atomics_compute_and_fetch_the_right_values_and_spare_their_neighbours() {
    use Op::*;
    let steps = [
        (Sum, 5, 7, 12),
        (Sum, u64::MAX, 2, 1),
        (BitAnd, 6, 3, 2),
        (BitOr, 6, 3, 7),
        (BitXor, 6, 3, 5),
        (LogicalAnd, 4, 3, 1),
        (LogicalAnd, 4, 0, 0),
        (LogicalOr, 0, 6, 1),
        (LogicalOr, 0, 0, 0),
        (LogicalXor, 4, 3, 0),
        (LogicalXor, 0, 3, 1),
        (Write, 6, 3, 3),
        (SwapIfEq, 6, 3, 3),
        (SwapIfEq, 5, 3, 5),
    ];
    let mut pair = Pair::new(0, SingleCopy::Auto);
    for (operation, before, operand, after) in steps {
        for (width, junk, misalignment) in [
            (Datatype::U32, 0xbad << 32, 0),
            (Datatype::U64, 0, 0),
            (Datatype::U32, 0xbad << 32, 1),
            (Datatype::U64, 0, 4),
        ] {
            let guarded = |value: u64, lead| {
                [&[0xa5; 8][..lead], &value.to_le_bytes()[..width.size()], &[0xa5; 8]].concat()
            };
            let (cell, result) =
                (Bytes::new(&guarded(before, misalignment)), Bytes::new(&guarded(0, 0)));
            let work = atomic(operation, width, operand | junk, Some(result));
            assert_eq!(pair.run(cell.remote(misalignment as u64), work), Ok(()));
            assert_eq!(
                (cell.to_vec(), result.to_vec()),
                (guarded(after, misalignment), guarded(before, 0)),
                "{operation:?}"
            );
        }
    }
}

#[test]
fn a_long_put_has_all_its_chunks_in_flight_and_one_acknowledgement() {
    let mut pair = Pair::new(0, SingleCopy::Off);
    pair.requests.has_failed.set(true);
    let [from, to] = pair.transfer(0, true, 100 * CHUNK);
    while pair.origin.progress() > 0 {}
    assert_eq!(pair.requests.messages.borrow().len(), 100);
    assert_eq!(pair.finish(|| true), [(0, Ok(()))]);
    assert_eq!((pair.replies.sent.get(), from.to_vec() == to.to_vec()), (1, true));
}

#[test]
fn many_blocks_share_a_message() {
    let (mut pair, cells) = (Pair::new(0, SingleCopy::Off), Bytes::new(&[0; 300]));
    let mut remote = Layout::default();
    remote.push(Run { start: 297, size: 2, stride: -3, count: 100 }).unwrap();
    let strided =
        Strided { kind: Kind::Put, remote, input: Input::Packed((0..200).collect()), output: None };
    assert_eq!(pair.run(cells.remote(0), Work::Strided(Box::new(strided))), Ok(()));
    let expected = (0..100).rev().flat_map(|block| [2 * block, 2 * block + 1, 0]);
    assert!(cells.to_vec().into_iter().eq(expected) && pair.requests.sent.get() == 1);
}

#[test]
fn a_reply_that_is_refused_waits_and_its_operation_is_not_repeated() {
    let (mut pair, cell) = (Pair::new(0, SingleCopy::Auto), Bytes::new(&[0; 8]));
    pair.replies.refused_percent.set(100);
    pair.start(cell.remote(0), atomic(Op::Sum, Datatype::U64, 1, None), 0);
    (0..10).for_each(|_| _ = pair.target.progress(true));
    assert!(!pair.target.is_idle() && pair.origin.progress() == 0);
    pair.replies.refused_percent.set(0);
    assert_eq!(pair.finish(|| true), [(0, Ok(()))]);
    assert!(pair.target.is_idle() && cell.to_vec() == 1u64.to_ne_bytes());
}

#[test]
fn an_origin_gets_alone_and_its_late_partner_touches_nothing() {
    let mut pair = Pair::new(0, SingleCopy::Auto);
    let transfers: Vec<_> = (0..20).map(|token| pair.transfer(token, false, 10 * DIRECT)).collect();
    assert_eq!(pair.finish(|| false).len(), 20);
    for [from, to] in &transfers {
        assert!(from.to_vec() == to.to_vec());
        to.sink().put(vec![0; 10 * DIRECT].as_slice().into());
    }
    while pair.target.progress(true) > 0 {}
    assert_eq!((pair.replies.copies.get(), pair.replies.sent.get()), (0, 0));
    assert!(transfers.iter().all(|[_, to]| to.to_vec() == [0; 10 * DIRECT]));
}

#[test]
fn each_mode_lets_only_its_side_copy() {
    for (mode, is_put, origin_copies, target_copies) in [
        (SingleCopy::Off, true, false, false),
        (SingleCopy::Off, false, false, false),
        (SingleCopy::Get, false, true, false),
        (SingleCopy::Get, true, false, true),
        (SingleCopy::Put, true, true, false),
        (SingleCopy::Put, false, false, true),
    ] {
        let mut pair = Pair::new(0, mode);
        pair.requests.has_failed.set(!origin_copies);
        let [from, to] = pair.transfer(0, is_put, 10 * DIRECT);
        pair.finish(|| true);
        let copied = [&pair.requests, &pair.replies].map(|wire| wire.copies.get() > 0);
        assert_eq!((copied, from.to_vec() == to.to_vec()), ([origin_copies, target_copies], true));
    }
}

#[test]
fn a_silent_target_is_nudged() {
    let mut pair = Pair::new(0, SingleCopy::Auto);
    pair.transfer(0, true, 8);
    let requests = pair.requests.clone();
    assert_eq!(pair.finish(|| requests.nudges.get() > 0), [(0, Ok(()))]);
}

#[test]
fn an_origin_says_when_it_is_crowded() {
    let mut pair = Pair::new(0, SingleCopy::Auto);
    let started = (0..).take_while(|token| {
        !pair.origin.is_crowded() && pair.transfer(*token, false, 4).len() == 2
    });
    assert_eq!(started.count(), Settings::default().max_operations);
    pair.finish(|| true);
    assert!(!pair.origin.is_crowded());
}

#[test]
fn a_bad_place_is_an_error_and_changes_nothing() {
    let (mut pair, cell) = (Pair::new(0, SingleCopy::Auto), Bytes::new(&[0; 2 * DIRECT]));
    let data = Bytes::new(&[1; 2 * DIRECT]);
    let add = || atomic(Op::Sum, Datatype::U32, 1, None);
    for work in [Work::Put(data.source().slice(0..8)), Work::Get(data.sink().skip(8)), add()] {
        assert_eq!(pair.run(u64::MAX - 1, work), Err(Fault::Bounds));
    }
    assert!(cell.to_vec() == [0; 2 * DIRECT] && data.to_vec() == [1; 2 * DIRECT]);
}

#[test]
fn operations_on_a_peer_that_has_gone_fail_unless_it_answered_first() {
    let mut pair = Pair::new(0, SingleCopy::Auto);
    pair.transfer(0, true, 8);
    pair.target.progress(true);
    pair.transfer(1, false, 8);
    pair.origin.forget(PEER);
    assert_eq!(pair.finish(|| false), [(0, Ok(())), (1, Err(Fault::Gone))]);
}

#[test]
fn a_repeated_or_cut_message_is_rejected() {
    let mut pair = Pair::new(0, SingleCopy::Auto);
    pair.transfer(0, false, 8);
    let (kind, request) = pair.requests.messages.borrow()[0].clone();
    pair.requests.messages.borrow_mut().push_back((kind, request[..20].to_vec()));
    pair.target.progress(true);
    let stale = pair.replies.messages.borrow()[0].clone();
    pair.finish(|| true);

    let [_, to] = pair.transfer(1, false, 8);
    pair.replies.messages.borrow_mut().push_back(stale);
    pair.origin.progress();
    assert_eq!((pair.requests.rejections.get(), pair.replies.rejections.get()), (1, 1));
    assert!(pair.origin.take_completion().is_none() && to.to_vec() == [0; 8]);
}
