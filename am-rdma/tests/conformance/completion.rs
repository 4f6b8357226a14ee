//! Checks completion queues, counters and triggered operations.

use std::thread;

use am_rdma::{Buffer, Completion, Counter, Datatype, Error, Key, Op, Operation, Peer, Remote};

use super::transfers::open;
use super::world::{MOMENT, PATIENCE, Rank, noise};

crate::scenarios! {
    a_full_queue_refuses_posts_and_loses_no_entry: Shape { queue_size: 5, ..Shape::PAIR };
    quiet_operations_are_counted_and_still_report_failures: Shape::PAIR;
    completion_data_arrives_after_its_bytes_with_its_sender: Shape { ranks: 3, ..Shape::DIRECT };
    unread_arrivals_hold_senders_back: Shape { queue_size: 8, ..Shape::PAIR };
    local_completion_needs_no_target_and_delivery_does: Shape::PAIR;
    waits_sleep_until_a_peer_a_thread_or_the_timeout_ends_them: Shape::PAIR;
    triggered_operations_start_at_their_thresholds: Shape::PAIR;
    a_chain_runs_round_the_ranks_unattended: Shape { ranks: 3, ..Shape::PAIR };
    a_failure_runs_down_a_chain: Shape::PAIR;
}

/// The most requests that any transport takes from one peer in one poll.
const LONGEST_BATCH: u64 = 64;

fn nowhere() -> Remote {
    Remote::new(Key::from_bits(1), 0)
}

fn a_full_queue_refuses_posts_and_loses_no_entry(rank: &mut Rank) {
    let keys = rank.share(&Buffer::zeroed(8), open());
    let (to, there) = (rank.next(), Remote::new(keys[1 - rank.index], 0));
    let write =
        |tag| Operation::write([tag], if tag == 3 { nowhere() } else { there.clone() }).tag(tag);
    let context = rank.context();
    assert_eq!((0..).take_while(|tag| context.post(to, &write(*tag)).is_ok()).count(), 5);
    context.flush(PATIENCE).unwrap();
    assert_eq!(context.post(to, &write(5)), Err(Error::Busy));
    assert_eq!(context.insert_all([b""], 0), Err(Error::Busy));
    let mut entries = vec![context.take_completion().unwrap()];
    assert_eq!(context.post(to, &write(5)), Ok(()));
    entries.extend(rank.drain());
    let entry = |tag| {
        if tag == 3 {
            Completion::Failed { tag, error: Error::Key }
        } else {
            Completion::Done { tag }
        }
    };
    assert!(entries.len() == 6 && (0..6).all(|tag| entries.contains(&entry(tag))), "{entries:?}");
}

fn quiet_operations_are_counted_and_still_report_failures(rank: &mut Rank) {
    let [done, reads, writes] = [(); 3].map(|()| Counter::new());
    let keys =
        rank.share(&Buffer::zeroed(1 << 20), open().count_reads(&reads).count_writes(&writes));
    let (to, key) = (rank.next(), keys[1 - rank.index]);
    for local in [0, 8, 1000, 1 << 20].map(Buffer::zeroed) {
        for operation in [
            Operation::write(&local, Remote::new(key, 0)),
            Operation::atomic(Op::Max, Datatype::F64, &local, Remote::new(key, 0)),
            Operation::fetch_atomic(Op::Sum, Datatype::U64, &local, &local, Remote::new(key, 0)),
            Operation::read(&local, Remote::new(key, 0)),
            Operation::fetch_atomic(Op::Read, Datatype::U64, b"", &local, Remote::new(key, 0)),
        ] {
            rank.post(to, &operation.quiet().count(&done));
        }
    }
    assert_eq!(rank.context().wait_for(&done, 20, PATIENCE), Ok(()));
    rank.post(to, &Operation::inject(&[0_u8], nowhere()).count(&done).tag(9));
    assert_eq!(rank.context().wait_for(&done, 21, PATIENCE), Err(Error::Failures(1)));
    assert_eq!(done.wait(21, PATIENCE), Err(Error::Failures(1)));
    assert_eq!(rank.drain(), [Completion::Failed { tag: 9, error: Error::Key }]);
    assert_eq!((done.take_errors(), done.errors(), done.get()), (1, 0, 20));
    rank.meet();
    assert_eq!((reads.get(), writes.get()), (8, 12));
}

fn completion_data_arrives_after_its_bytes_with_its_sender(rank: &mut Rank) {
    const LENGTHS: [usize; 4] = [0, 8, 5000, 1 << 20];
    let memory = Buffer::zeroed(24 << 20);
    let keys = rank.share(&memory, open());
    for slot in 8 * rank.index..8 * rank.index + 8 {
        let (content, there) =
            (noise(slot, LENGTHS[slot % 4]), Remote::new(keys[0], (slot as u64) << 20));
        let operation = match slot % 8 {
            0..4 => Operation::write(content.as_slice(), there),
            _ => Operation::atomic(Op::BitOr, Datatype::U64, content.as_slice(), there),
        };
        rank.post(Peer(0), &operation.with_data(!(slot as u64)).quiet());
    }
    let mut slots = Vec::new();
    while rank.index == 0 && slots.len() < 24 {
        let Ok(Completion::Arrived { sender, data }) = rank.context().wait(PATIENCE) else {
            panic!("no arrival")
        };
        let (slot, len) = (!data as usize, LENGTHS[!data as usize % 4]);
        assert_eq!(rank.vector.peer_of(&sender.address), Some(Peer(slot as u64 / 8)));
        assert!(
            memory.slice(slot << 20..(slot << 20) + len).unwrap().to_vec::<u8>()
                == noise(slot, len)
        );
        assert!(!slots.contains(&slot));
        slots.push(slot);
    }
    assert_eq!(rank.drain(), []);
}

fn unread_arrivals_hold_senders_back(rank: &mut Rank) {
    let writes = Counter::new();
    let keys = rank.share(&Buffer::zeroed(8), open().count_writes(&writes));
    if rank.index == 0 {
        for data in 0..500 {
            rank.post(
                Peer(1),
                &Operation::inject(&[data], Remote::new(keys[1], 0)).with_data(data),
            );
        }
        return assert_eq!(rank.drain(), []);
    }
    rank.context().wait_for(&writes, 8, PATIENCE).unwrap();
    // The poll that filled the queue finished its batch, and the stalled context has read no request since.
    let taken = writes.get();
    assert!(taken < 8 + LONGEST_BATCH, "{taken} writes were taken");
    assert_eq!(rank.context().wait_for(&writes, taken + 1, MOMENT), Err(Error::Stalled));
    assert_eq!(writes.get(), taken);
    for expected in 0..500 {
        assert!(
            matches!(rank.context().wait(PATIENCE), Ok(Completion::Arrived { data, .. }) if data == expected)
        );
    }
}

fn local_completion_needs_no_target_and_delivery_does(rank: &mut Rank) {
    let (memory, local, counter) =
        (Buffer::zeroed(16), Buffer::from_slice(&[5_u64]), Counter::new());
    let keys = rank.share(&memory, open());
    let write =
        |offset| Operation::write(&local, Remote::new(keys[1], offset)).count(&counter).tag(offset);
    if rank.index == 0 {
        assert_eq!(rank.run(Peer(1), Operation::write(b"", Remote::new(keys[1], 0))), Ok(()));
    }
    rank.meet();
    let first = rank.contexts.remove(0);
    rank.meet();
    rank.contexts.push(first);
    if rank.index == 0 {
        for tag in [0, 99] {
            assert_eq!(
                rank.complete(Peer(1), write(tag).complete_locally()),
                Completion::Done { tag }
            );
        }
        local.write(0, &[6_u64]).unwrap();
        rank.post(Peer(1), &write(8));
        assert_eq!(rank.context().wait(MOMENT), Err(Error::TimedOut));
    }
    rank.meet_idly();
    if rank.index == 0 {
        let entries = rank.drain();
        let expected =
            [Completion::Failed { tag: 99, error: Error::Bounds }, Completion::Done { tag: 8 }];
        assert!(
            entries.len() == 2 && expected.iter().all(|entry| entries.contains(entry)),
            "{entries:?}"
        );
        assert_eq!((counter.get(), counter.errors()), (3, 1));
    }
    rank.meet();
    assert!(rank.index == 0 || memory.to_vec::<u64>() == [5, 6]);
}

/// The path of this thread's status file, from which `await_sleep` learns that the thread is asleep.
fn status() -> std::path::PathBuf {
    std::fs::canonicalize("/proc/thread-self/status").unwrap()
}

fn await_sleep(status: &std::path::Path) {
    let began = std::time::Instant::now();
    while !std::fs::read_to_string(status).unwrap().contains("S (sleeping)") {
        assert!(began.elapsed() < PATIENCE, "it never slept");
        thread::sleep(MOMENT / 10);
    }
}

fn waits_sleep_until_a_peer_a_thread_or_the_timeout_ends_them(rank: &mut Rank) {
    let counter = Counter::new();
    let keys = rank.share(&Buffer::zeroed(8), open().count_writes(&counter));
    assert_eq!(counter.wait(1, MOMENT), Err(Error::TimedOut));
    assert_eq!(rank.context().wait_for(&counter, 1, MOMENT), Err(Error::TimedOut));
    let own = status();
    for threshold in 1..=2 {
        thread::scope(|scope| {
            scope.spawn(|| (await_sleep(&own), counter.add(1)));
            let outcome = match threshold {
                1 => counter.wait(1, std::time::Duration::MAX),
                _ => rank.context().wait_for(&counter, 2, std::time::Duration::MAX),
            };
            assert_eq!(outcome, Ok(()));
        });
    }
    let sleeper = rank.gather(own.display().to_string()).remove(1);
    if rank.index == 0 {
        await_sleep(sleeper.as_ref());
        assert_eq!(rank.run(Peer(1), Operation::write([1_u64], Remote::new(keys[1], 0))), Ok(()));
    } else {
        assert_eq!(rank.context().wait_for(&counter, 3, PATIENCE), Ok(()));
    }
}

fn triggered_operations_start_at_their_thresholds(rank: &mut Rank) {
    let (trigger, mut seen) = (Counter::new(), Vec::new());
    rank.context().on_message(0, move |_, request, reply| {
        seen.extend_from_slice(request);
        reply.clone_from(&seen);
    });
    rank.meet();
    for (threshold, letter) in [(3, b"d"), (2, b"b"), (2, b"c"), (0, b"a"), (5, b"e")] {
        rank.post(rank.next(), &Operation::message(0, letter).after(&trigger, threshold));
    }
    for (added, replies) in
        [(0, &["a"][..]), (1, &[]), (3, &["ab", "abc", "abcd"]), (1, &["abcde"])]
    {
        trigger.add(added);
        for reply in replies {
            assert_eq!(
                rank.context().wait(PATIENCE),
                Ok(Completion::Reply { tag: 0, bytes: reply.as_bytes().into() })
            );
        }
        assert_eq!(rank.context().wait(MOMENT), Err(Error::TimedOut));
    }
}

/// By triggers alone, each rank waits for the previous rank's value, reads a factor from rank 0, multiplies the two,
/// and writes the product to the next rank.
fn a_chain_runs_round_the_ranks_unattended(rank: &mut Rank) {
    let [arrived, steps] = [(); 2].map(|()| Counter::new());
    let (values, factors) = (Buffer::zeroed(16), Buffer::zeroed(16));
    let inboxes = rank.share(&values, open().count_writes(&arrived));
    let keys = rank.share(&Buffer::from_slice(&[2_u64, 3]), open());
    let (own, next) = (rank.own(), rank.next());
    let inbox = |peer: Peer| Remote::new(inboxes[peer.0 as usize], 0);
    let link = |operation: Operation| operation.quiet().count(&steps);
    if rank.index > 0 {
        rank.post(next, &link(Operation::write(&values, inbox(next))).after(&steps, 2));
        rank.post(
            own,
            &link(Operation::atomic(Op::Product, Datatype::U64, &factors, inbox(own)))
                .after(&steps, 1),
        );
        rank.post(
            Peer(0),
            &link(Operation::read(&factors, Remote::new(keys[0], 0))).after(&arrived, 1),
        );
    }
    rank.meet();
    if rank.index == 0 {
        rank.post(next, &Operation::inject(&[10_u64, 100], inbox(next)));
        rank.context().wait_for(&arrived, 1, PATIENCE).unwrap();
        assert_eq!(values.to_vec::<u64>(), [40, 900]);
    }
    assert_eq!(rank.drain(), []);
}

fn a_failure_runs_down_a_chain(rank: &mut Rank) {
    let (memory, [first, second, third]) = (Buffer::zeroed(8), [(); 3].map(|()| Counter::new()));
    let keys = rank.share(&memory, open());
    let write = Operation::write([1_u64], Remote::new(keys[1 - rank.index], 0));
    rank.post(rank.next(), &write.clone().tag(3).count(&third).after(&second, 1));
    rank.post(rank.next(), &write.tag(2).count(&second).after(&first, 1));
    rank.post(rank.next(), &Operation::write([1_u64], nowhere()).tag(1).count(&first));
    assert_eq!(rank.context().wait_for(&third, 1, PATIENCE), Err(Error::Failures(1)));
    let failures = [(1, Error::Key), (2, Error::Failures(1)), (3, Error::Failures(1))];
    assert_eq!(rank.drain(), failures.map(|(tag, error)| Completion::Failed { tag, error }));
    rank.meet();
    assert_eq!(memory.get(0), Ok(0_u64));
}
