//! Checks that a target enforces the keys, bounds and rights of its regions.

use std::collections::HashSet;

use am_rdma::{
    Access, Buffer, Completion, Counter, Datatype, Error, Form, Input, Key, Op, Operation, Remote,
    Rights,
};

use super::transfers::open;
use super::world::{Rank, noise};

crate::scenarios! {
    a_violation_is_typed_and_changes_nothing: Shape::PAIR;
    single_copy_gets_round_no_check: Shape::DIRECT;
    a_violation_behind_full_lanes_changes_nothing: Shape::NARROW;
    a_closed_region_is_never_touched_again: Shape::PAIR;
    a_closed_region_is_not_touched_by_single_copy: Shape::DIRECT;
    a_region_closes_under_another_threads_hands: Shape::DIRECT;
    an_operation_whose_parts_do_not_fit_is_not_posted: Shape::PAIR;
}

use a_closed_region_is_never_touched_again as a_closed_region_is_not_touched_by_single_copy;
use a_violation_is_typed_and_changes_nothing as single_copy_gets_round_no_check;
use a_violation_is_typed_and_changes_nothing as a_violation_behind_full_lanes_changes_nothing;

const ROOM: usize = 1 << 20;

/// Every kind of operation, with the rights that it needs.
fn all_kinds(input: &Buffer, output: &Buffer, there: &Remote) -> [(Operation, Rights); 7] {
    let (there, u64s) = (|| there.clone(), Datatype::U64);
    [
        (Operation::write(input, there()), Rights::Write),
        (Operation::write(input, there()).with_data(1), Rights::Write),
        (Operation::read(output, there()), Rights::Read),
        (Operation::atomic(Op::Sum, u64s, input, there()), Rights::Write),
        (Operation::fetch_atomic(Op::Read, u64s, input, output, there()), Rights::Read),
        (Operation::fetch_atomic(Op::Sum, u64s, input, output, there()), Rights::ReadWrite),
        (
            Operation::compare_atomic(Op::SwapIfNe, u64s, input, input, output, there()),
            Rights::ReadWrite,
        ),
    ]
}

fn a_violation_is_typed_and_changes_nothing(rank: &mut Rank) {
    let (content, events) = (noise(1, ROOM), Counter::new());
    let memory = Buffer::from_slice(&content);
    let shared = [Rights::ReadWrite, Rights::Read, Rights::Write].map(|rights| {
        rank.share(&memory, Access::new(rights).count_reads(&events).count_writes(&events))
    });
    let closed = rank.share_for_now(&memory, open()).1;
    rank.meet();
    for (to, len) in [rank.next(), rank.own()]
        .into_iter()
        .flat_map(|to| [8, 4096, ROOM / 2].map(|len| (to, len)))
    {
        let [both, readable, writable] = shared.each_ref().map(|keys| keys[to.0 as usize]);
        let (input, output) = (Buffer::from_slice(&noise(2, len)), Buffer::zeroed(len));
        let (last, wrong) = ((ROOM - len) as u64, Key::from_bits(both.to_bits() ^ 1));
        let nearly_all_inside = Remote::scattered(both, [(0, len - 8), (ROOM as u64, 8)]).unwrap();
        for (there, error) in [
            (Remote::new(wrong, 0), Error::Key),
            (Remote::new(Key::from_bits(0), memory.as_ptr() as u64), Error::Key),
            (Remote::new(closed[to.0 as usize], 0), Error::Key),
            (Remote::new(both, last + 8), Error::Bounds),
            (Remote::new(both, u64::MAX - 7), Error::Bounds),
            (Remote::new(both, 8_u64.wrapping_sub(len as u64 + 8)), Error::Bounds),
            (nearly_all_inside, Error::Bounds),
        ] {
            for (operation, _) in all_kinds(&input, &output, &there) {
                assert_eq!(rank.run(to, operation.clone()), Err(error.clone()), "{operation:?}");
            }
        }
        for (key, granted) in [(readable, Rights::Read), (writable, Rights::Write)] {
            for (operation, _) in all_kinds(&input, &output, &Remote::new(key, 0))
                .into_iter()
                .filter(|kind| kind.1 != granted)
            {
                assert_eq!(rank.run(to, operation), Err(Error::Rights));
            }
        }
        for (atomic, _) in all_kinds(&input, &output, &Remote::new(both, 4)).into_iter().skip(3) {
            assert_eq!(rank.run(to, atomic), Err(Error::Misaligned));
        }
        assert!(output.to_vec::<u8>().iter().all(|byte| *byte == 0));
    }
    rank.meet();
    assert!(memory.to_vec::<u8>() == content);
    assert_eq!((events.get(), rank.context().take_completion()), (0, None));
    rank.meet();

    // After all those refusals, the operations that each region's rights allow must still work.
    let [_, readable, writable] =
        shared.each_ref().map(|keys| Remote::new(keys[1 - rank.index], 0));
    let copy = Buffer::zeroed(ROOM);
    assert_eq!(rank.run(rank.next(), Operation::read(&copy, readable)), Ok(()));
    assert_eq!(
        rank.run(rank.next(), Operation::atomic(Op::BitXor, Datatype::U8, &copy, writable.clone())),
        Ok(())
    );
    assert_eq!(
        rank.run(rank.next(), Operation::write(copy.slice(..ROOM / 2).unwrap(), writable)),
        Ok(())
    );
    rank.meet();
    assert!(memory.to_vec::<u8>() == [&content[..ROOM / 2], &[0; ROOM / 2]].concat());
}

fn a_closed_region_is_never_touched_again(rank: &mut Rank) {
    const LONG: usize = 32 << 20;
    const SECRET: u8 = 0xee;
    let ones = Buffer::from_slice(&vec![1_u8; LONG]);
    for kind in 0..7 {
        let (memory, output) = (Buffer::from_slice(&vec![2_u8; LONG]), Buffer::zeroed(LONG));
        let (region, keys) = rank.share_for_now(&memory, open());
        let (operation, _) = all_kinds(&ones, &output, &Remote::new(keys[1], 0))[kind].clone();
        if rank.index == 0 {
            assert_eq!(
                rank.run(rank.next(), Operation::write([2_u8], Remote::new(keys[1], 0))),
                Ok(())
            );
        }
        rank.meet();
        rank.meet_idly();
        if rank.index == 0 {
            assert_eq!(rank.run(rank.next(), operation), Err(Error::Key), "kind {kind}");
            assert!(!output.to_vec::<u8>().contains(&SECRET));
            rank.meet();
        } else {
            // One call of `progress` serves only part of the long operation, so the region closes in the middle of it.
            while !rank.context().progress() {}
            drop(region);
            let secrets = vec![SECRET; LONG];
            memory.write(0, &secrets).unwrap();
            rank.meet();
            assert!(memory.to_vec::<u8>() == secrets && rank.context().take_completion().is_none());
        }
    }
}

fn a_region_closes_under_another_threads_hands(rank: &mut Rank) {
    let (memory, mut seen) = (Buffer::zeroed(ROOM), HashSet::new());
    let ones = Buffer::from_slice(&vec![1_u8; ROOM]);
    for _ in 0..30 {
        let writes = Counter::new();
        let (region, keys) = rank.share_for_now(&memory, open().count_writes(&writes));
        assert!(seen.insert(keys[1]));
        if rank.index == 0 {
            while rank.run(rank.next(), Operation::write(&ones, Remote::new(keys[1], 0))).is_ok() {}
            rank.meet();
            continue;
        }
        std::thread::scope(|scope| {
            scope.spawn(|| {
                writes.wait(1, super::world::PATIENCE).unwrap();
                drop(region);
                memory.write(0, &vec![0_u8; ROOM]).unwrap();
            });
            rank.meet();
        });
        assert!(!memory.to_vec::<u8>().contains(&1));
    }
    // Keys must be random: nearly every bit is 1 in some key and 0 in another.
    let (any, all) = seen
        .iter()
        .fold((0, u64::MAX), |(any, all), key| (any | key.to_bits(), all & key.to_bits()));
    assert!(any.count_ones() > 56 && all.count_ones() < 8);
}

fn an_operation_whose_parts_do_not_fit_is_not_posted(rank: &mut Rank) {
    let (key, word, counter) = (Key::from_bits(1), Buffer::zeroed(8), Counter::new());
    let (there, pieces) =
        (|| Remote::new(key, 0), |pieces: [_; 2]| Remote::scattered(key, pieces).unwrap());
    let sum =
        |datatype, operands: Input, remote| Operation::atomic(Op::Sum, datatype, operands, remote);
    for (operation, complaint) in [
        (
            Operation::write(&word, pieces([(0, 4), (8, 5)])),
            "remote pieces have 9 bytes, but must have 8",
        ),
        (Operation::read(&word, there()).with_data(1), "only writes and atomics"),
        (sum(Datatype::U64, [1.0].into(), there()), "operands are F64, but must be U64"),
        (sum(Datatype::U64, [0_u8; 12].into(), there()), "12 bytes are no whole number of U64"),
        (sum(Datatype::U32, [0_u32; 2].into(), pieces([(0, 2), (8, 6)])), "whole U32 elements"),
        (
            sum(Datatype::U32, [0_u32; 2].into(), pieces([(0, 4), (6, 4)])),
            "multiple of its datatype's alignment",
        ),
        (
            Operation::fetch_atomic(Op::Sum, Datatype::U32, [1_u32], &word, there()),
            "operands have 4 bytes",
        ),
        (
            Operation::compare_atomic(
                Op::SwapIfEq,
                Datatype::U64,
                &word,
                [0_u64; 2],
                &word,
                there(),
            ),
            "compare values have 16",
        ),
        (
            Operation::atomic(Op::BitOr, Datatype::F64, &word, there()),
            &Error::InvalidAtomic(Form::Write, Op::BitOr, Datatype::F64).to_string(),
        ),
    ] {
        let to = rank.next();
        let error = rank.context().post(to, &operation.count(&counter)).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert_eq!((rank.drain(), counter.get(), counter.errors()), (Vec::<Completion>::new(), 0, 0));
    assert_eq!(Remote::scattered(key, [(u64::MAX, 2)]).err(), Some(Error::Bounds));
    assert_eq!(
        [word.slice(4..9).err(), word.write(usize::MAX, &[0_u16]).err()],
        [Some(Error::Bounds), Some(Error::Bounds)]
    );
}
