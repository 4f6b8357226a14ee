//! Checks what happens when a context closes, a peer dies, or a value that is in use is dropped or forgotten.

use std::sync::Arc;

use am_rdma::{Buffer, Completion, Counter, Error, Operation, Peer, Remote};

use super::addressing::{answer, introduce, who};
use super::transfers::open;
use super::world::{MOMENT, Over, PATIENCE, Rank, noise};

crate::scenarios! {
    a_graceful_close_finishes_everything: Shape::PAIR;
    a_close_reports_a_failure_that_nobody_read: Shape::PAIR;
    a_close_that_times_out_is_forced: Shape::DIRECT;
    a_peer_that_dies_fails_its_own_operations_alone: Shape { ranks: 3, ..Shape::PAIR };
    buffers_outlive_their_handles_and_are_freed_in_the_end: Shape::DIRECT;
    a_forgotten_context_keeps_what_its_target_still_reads: Shape { refused_percent: 0, ..Shape::DIRECT };
}

const LONG: usize = 4 << 20;

/// A buffer with `content`, and a closure that says whether the library still holds its memory.
#[allow(unsafe_code)]
fn watched(mut content: Vec<u8>) -> (Buffer, impl Fn() -> bool) {
    let (start, len) = (content.as_mut_ptr(), content.len());
    let owner = Arc::new(content);
    let watch = Arc::downgrade(&owner);
    // SAFETY: `owner` keeps the vector's `len` bytes in place until it is dropped, and `watch` never accesses them.
    (unsafe { Buffer::from_raw_parts(start, len, owner) }, move || watch.strong_count() > 0)
}

fn a_graceful_close_finishes_everything(rank: &mut Rank) {
    let (memory, content) = (Buffer::zeroed(LONG), noise(0, LONG));
    let keys = rank.share(&memory, open());
    if rank.index == 0 {
        for (piece, at) in content.chunks(LONG / 64).zip((0..).step_by(LONG / 64)) {
            rank.post(
                Peer(1),
                &Operation::inject(piece, Remote::new(keys[1], at)).complete_locally(),
            );
        }
        assert_eq!(rank.contexts.remove(0).close(PATIENCE), Ok(()));
    }
    rank.meet();
    if rank.index == 1 {
        assert!(memory.to_vec::<u8>() == content);
        assert!(matches!(rank.run(Peer(0), who()), Err(Error::Gone(_) | Error::Unreachable(_))));
    }
}

fn a_close_reports_a_failure_that_nobody_read(rank: &mut Rank) {
    if rank.index == 0 {
        rank.post(Peer(1), &who());
        assert_eq!(rank.contexts.remove(0).close(PATIENCE), Err(Error::NoHandler));
    }
}

fn a_close_that_times_out_is_forced(rank: &mut Rank) {
    let (memory, done, never) = (Buffer::zeroed(LONG), Counter::new(), Counter::new());
    let keys = rank.share(&memory, open());
    let there = || Remote::new(keys[1], 0);
    if rank.index == 0 {
        assert_eq!(rank.run(Peer(1), Operation::write(b"", there())), Ok(()));
    }
    rank.meet();
    let mut context = rank.contexts.remove(0);
    rank.meet();
    if rank.index == 0 {
        let ((source, holds_source), (sink, holds_sink)) =
            (watched(vec![1; LONG]), watched(vec![0; LONG]));
        for operation in [
            Operation::write(source, there()),
            Operation::read(sink, there()),
            who().after(&never, 1),
        ] {
            context.post(Peer(1), &operation.count(&done)).unwrap();
        }
        assert_eq!(context.close(MOMENT), Err(Error::TimedOut));
        assert_eq!(
            (done.wait(3, PATIENCE), holds_source(), holds_sink()),
            (Err(Error::Failures(3)), false, false)
        );
        // This allocation may reuse the freed source, so a target that still read from there would store 0xee.
        let reused = vec![0xee_u8; LONG];
        rank.meet();
        rank.meet();
        drop(std::hint::black_box(reused));
    } else {
        rank.meet();
        assert_eq!(context.wait(MOMENT), Err(Error::TimedOut));
        assert!(memory.to_vec::<u8>().iter().all(|byte| *byte <= 1));
        rank.meet();
    }
}

fn a_peer_that_dies_fails_its_own_operations_alone(rank: &mut Rank) {
    introduce(rank);
    let keys = rank.share(&Buffer::zeroed(LONG), open());
    if rank.index == 0 {
        assert_eq!(rank.complete(Peer(1), who()), answer([1, 0, 0, 0]));
    }
    rank.meet();
    rank.meet_idly();
    if rank.index == 0 {
        let (local, there) = (Buffer::zeroed(LONG), Remote::new(keys[1], 0));
        for operation in
            [Operation::write(&local, there.clone()), Operation::read(&local, there), who()]
        {
            rank.post(Peer(1), &operation);
        }
    }
    rank.meet_idly();
    match rank.index {
        0 => {
            let entries = rank.drain();
            let is_gone = |entry: &Completion| {
                matches!(entry, Completion::Failed { error: Error::Gone(_), .. })
            };
            assert!(entries.len() == 3 && entries.iter().all(is_gone), "{entries:?}");
            assert!(matches!(rank.run(Peer(1), who()), Err(Error::Gone(_))));
            assert_eq!(rank.complete(Peer(2), who()), answer([2, 0, 0, 0]));
        }
        1 => rank.quit(),
        _ => {}
    }
}

fn buffers_outlive_their_handles_and_are_freed_in_the_end(rank: &mut Rank) {
    let ((memory, holds_memory), (source, holds_source)) =
        (watched(vec![0; LONG]), watched(noise(0, LONG)));
    let (region, keys) = rank.share_for_now(&memory, open());
    let (there, back, written) =
        (Remote::new(keys[1 - rank.index], 0), Buffer::zeroed(LONG), Counter::new());
    let (sink, holds_sink) = watched(vec![0; LONG]);
    drop(memory);
    rank.post(rank.next(), &Operation::write(source, there.clone()).count(&written).quiet());
    rank.post(rank.next(), &Operation::read(sink, there.clone()).after(&written, 1).quiet());
    rank.post(rank.next(), &Operation::read(&back, there).after(&written, 1).quiet());
    assert!(holds_memory() && holds_source() && holds_sink());
    assert!(rank.drain().is_empty() && back.to_vec::<u8>() == noise(0, LONG));
    rank.meet();
    drop(region);
    rank.context().progress();
    assert_eq!([holds_memory(), holds_source(), holds_sink()], [false; 3]);
}

fn a_forgotten_context_keeps_what_its_target_still_reads(rank: &mut Rank) {
    let (memory, writes) = (Buffer::zeroed(40_000), Counter::new());
    let keys = rank.share(&memory, open().count_writes(&writes));
    if rank.index == 1 {
        rank.context().wait_for(&writes, 2, PATIENCE).unwrap();
        return assert!(memory.to_vec::<u8>() == noise(0, memory.len()));
    }
    let (source, holds_source) = watched(noise(0, memory.len()));
    assert_eq!(rank.run(Peer(1), Operation::write(b"", Remote::new(keys[1], 0))), Ok(()));
    rank.post(Peer(1), &Operation::write(source, Remote::new(keys[1], 0)).complete_locally());
    let mut context = rank.contexts.remove(0);
    // Without single copy, the origin must make progress to send the write's parts before it is forgotten.
    if rank.over != Over::SharedMemory {
        assert_eq!(context.wait(PATIENCE), Ok(Completion::Done { tag: 0 }));
    }
    std::mem::forget(context);
    assert!(rank.over != Over::SharedMemory || holds_source());
}
