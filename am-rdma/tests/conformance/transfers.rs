//! Checks reads and writes, both contiguous and scattered.

use am_rdma::{
    Access, Buffer, Completion, Counter, Datatype, Input, Op, Operation, Output, Remote, Rights,
};

use super::world::{MOMENT, Over, PATIENCE, Rank, noise};

crate::scenarios! {
    every_size_goes_both_ways_at_once: Shape::PAIR;
    every_size_goes_by_single_copy: Shape::DIRECT;
    every_size_goes_through_full_lanes: Shape::NARROW;
    scattered_transfers_match_a_model: Shape::PAIR;
    scattered_transfers_go_through_full_lanes: Shape::NARROW;
    strided_operations_match_a_model: Shape::PAIR;
    strided_operations_go_through_full_lanes: Shape::NARROW;
    virtual_addresses_are_the_buffers_own: Shape::PAIR;
    injected_values_are_free_at_once: Shape::PAIR;
    operations_on_oneself_need_no_channel: Shape { refused_percent: 100, ..Shape::PAIR };
    a_long_transfer_holds_up_no_other_context: Shape { contexts: 2, ..Shape::PAIR };
    a_target_pulls_a_long_write_alone: Shape { refused_percent: 0, ..Shape::DIRECT };
}

use every_size_goes_both_ways_at_once as every_size_goes_by_single_copy;
use every_size_goes_both_ways_at_once as every_size_goes_through_full_lanes;
use scattered_transfers_match_a_model as scattered_transfers_go_through_full_lanes;
use strided_operations_match_a_model as strided_operations_go_through_full_lanes;

const ROOM: usize = 3 << 20;

pub fn open() -> Access {
    Access::new(Rights::ReadWrite)
}

fn every_size_goes_both_ways_at_once(rank: &mut Rank) {
    let memory = Buffer::zeroed(ROOM + 64);
    let keys = rank.share(&memory, open());
    let (to, key) = (rank.next(), keys[1 - rank.index]);
    let around = |power: u32| [(1 << power) - 1, 1 << power, (1 << power) + 1];
    let mut expected = vec![0; memory.len()];
    for len in (0..70).chain((7..=18).flat_map(around)).chain([ROOM]) {
        let offset = rank.random.usize(..64);
        let (sent, back) = (noise(len + rank.index, len), Buffer::zeroed(len + 2));
        let there = || Remote::new(key, offset as u64);
        assert_eq!(rank.run(to, Operation::write(Buffer::from_slice(&sent), there())), Ok(()));
        assert_eq!(rank.run(to, Operation::read(back.slice(1..=len).unwrap(), there())), Ok(()));
        assert!(back.to_vec::<u8>() == [&[0], &sent[..], &[0]].concat(), "{len}");
        expected[offset..offset + len].copy_from_slice(&noise(len + 1 - rank.index, len));
        rank.meet();
        assert!(memory.to_vec::<u8>() == expected, "{len}");
        rank.meet();
    }
}

/// Cuts `len` bytes into pieces, some of them empty, that lie apart in random order. Returns each piece's offset and
/// length, and the size of the memory that holds them all.
pub fn scatter(
    random: &mut fastrand::Rng,
    len: usize,
    unit: usize,
) -> (Vec<(usize, usize)>, usize) {
    let (mut pieces, mut left, mut at) = (Vec::new(), len / unit, 0);
    let longest = (left >> random.u32(..8)).max(1);
    while left > 0 {
        let (gap, piece) = (random.usize(..3), random.usize(..=longest.min(left)));
        pieces.push(((at + gap) * unit, piece * unit));
        (left, at) = (left - piece, at + gap + piece);
    }
    random.shuffle(&mut pieces);
    (pieces, at * unit)
}

/// Spreads `content` over randomly placed slices of one buffer, and returns the slices in order.
pub fn pieces_of(random: &mut fastrand::Rng, content: &[u8]) -> Vec<Buffer> {
    let (pieces, room) = scatter(random, content.len(), 1);
    let (whole, mut rest) = (Buffer::zeroed(room), content);
    let mut fill = |(at, len)| {
        whole.write(at, rest.split_off(..len).unwrap()).unwrap();
        whole.slice(at..at + len).unwrap()
    };
    pieces.into_iter().map(&mut fill).collect()
}

pub fn joined(pieces: &[Buffer]) -> Vec<u8> {
    pieces.iter().flat_map(Buffer::to_vec::<u8>).collect()
}

fn scattered_transfers_match_a_model(rank: &mut Rank) {
    let (reads, writes, memory) = (Counter::new(), Counter::new(), Buffer::zeroed(1 << 20));
    let keys = rank.share(&memory, open().count_reads(&reads).count_writes(&writes));
    let mut model = vec![0; memory.len()];
    for round in 0..60 {
        // Every other round targets this rank itself, which tests the path that sends no messages.
        let to = if round % 2 == 0 { rank.next() } else { rank.own() };
        let len = if round < 2 { 0 } else { rank.random.usize(..400_000) >> rank.random.u32(..14) };
        let (content, (places, _)) = (noise(round, len), scatter(&mut rank.random, len, 1));
        let there = Remote::scattered(
            keys[to.0 as usize],
            places.iter().map(|(at, len)| (*at as u64, *len)),
        )
        .unwrap();
        let [from, into] =
            [&content, &vec![0; len]].map(|bytes| pieces_of(&mut rank.random, bytes));
        assert_eq!(rank.run(to, Operation::write(Input::scattered(from), there.clone())), Ok(()));
        assert_eq!(rank.run(to, Operation::read(Output::scattered(into.clone()), there)), Ok(()));
        let mut rest = content.as_slice();
        places.into_iter().for_each(|(at, len)| {
            model[at..at + len].copy_from_slice(rest.split_off(..len).unwrap())
        });
        rank.meet();
        assert!(joined(&into) == content && memory.to_vec::<u8>() == model, "round {round}");
        assert_eq!([reads.get(), writes.get()], [round as u64 + 1; 2]);
        rank.meet();
    }
}

fn strided_operations_match_a_model(rank: &mut Rank) {
    let memory = Buffer::zeroed(1 << 20);
    let keys = rank.share(&memory, open());
    let mut model = vec![0_u32; memory.len() / 4];
    for round in 0..40 {
        let to = if round % 2 == 0 { rank.next() } else { rank.own() };
        let size = 1 + (rank.random.usize(..5000) >> rank.random.u32(..13));
        let (first, stride) = (rank.random.usize(..9), size + rank.random.usize(..3));
        let count = rank.random.usize(..=30_000 / size);
        let there = || {
            Remote::strided(keys[to.0 as usize], 4 * first as u64, 4 * size, 4 * stride, count)
                .unwrap()
        };
        let [values, addends] =
            [(); 2].map(|()| Vec::from_iter((0..size * count).map(|_| rank.random.u32(..1 << 20))));
        let [old, sums] = [(); 2].map(|()| Buffer::zeroed(4 * size * count));
        for operation in [
            Operation::write(Buffer::from_slice(&values), there()),
            Operation::fetch_atomic(
                Op::Sum,
                Datatype::U32,
                Buffer::from_slice(&addends),
                old.clone(),
                there(),
            ),
            Operation::read(sums.clone(), there()),
        ] {
            assert_eq!(rank.run(to, operation), Ok(()));
        }
        let expected =
            Vec::from_iter(values.iter().zip(addends).map(|(value, addend)| value + addend));
        expected
            .iter()
            .enumerate()
            .for_each(|(at, sum)| model[first + at / size * stride + at % size] = *sum);
        rank.meet();
        assert!(old.to_vec::<u32>() == values && sums.to_vec::<u32>() == expected, "round {round}");
        assert!(memory.to_vec::<u32>() == model, "round {round}");
        rank.meet();
    }
    let strided =
        |size, stride, count| Remote::strided(keys[1 - rank.index], 0, size, stride, count);
    assert!(matches!(strided(8, 4, 2), Err(am_rdma::Error::Invalid(_))));
    assert_eq!(strided(8, 1 << 62, 5).err(), Some(am_rdma::Error::Bounds));
    let [beyond, askew] = [1 << 20, 6].map(|stride| strided(4, stride, 2).unwrap());
    assert_eq!(
        rank.run(rank.next(), Operation::write([9_u32; 2], beyond)),
        Err(am_rdma::Error::Bounds)
    );
    assert_eq!(
        rank.run(rank.next(), Operation::atomic(Op::Sum, Datatype::U32, [9_u32; 2], askew)),
        Err(am_rdma::Error::Misaligned)
    );
    rank.meet();
    assert!(memory.to_vec::<u32>() == model);
}

fn virtual_addresses_are_the_buffers_own(rank: &mut Rank) {
    let whole = Buffer::zeroed(64);
    let (region, keys) =
        rank.share_for_now(&whole.slice(16..48).unwrap(), open().by_virtual_address());
    assert_eq!(region.address(), whole.as_ptr() as u64 + 16);
    let (to, base) = (rank.next(), rank.gather(region.address())[1 - rank.index]);
    for (address, is_inside) in
        [(base, true), (base + 24, true), (base - 1, false), (base + 25, false), (0, false)]
    {
        let outcome =
            rank.run(to, Operation::write([7_u64], Remote::new(keys[1 - rank.index], address)));
        assert_eq!(outcome, if is_inside { Ok(()) } else { Err(am_rdma::Error::Bounds) });
    }
    rank.meet();
    assert_eq!(whole.to_vec::<u64>(), [0, 0, 7, 0, 0, 7, 0, 0]);
}

fn injected_values_are_free_at_once(rank: &mut Rank) {
    let memory = Buffer::zeroed(500 * 500 * 2);
    let keys = rank.share(&memory, open());
    let mut values = [0; 500];
    for len in 0..500 {
        values.fill(len as u16);
        let there = Remote::new(keys[1 - rank.index], len as u64 * 1000);
        rank.post(rank.next(), &Operation::inject(&values[..len], there));
        values.fill(0xdead);
    }
    assert_eq!(rank.drain(), []);
    rank.meet();
    let expected = (0..500).flat_map(|len| (0..500).map(move |at| if at < len { len } else { 0 }));
    assert!(memory.to_vec::<u16>().into_iter().eq(expected));
}

fn operations_on_oneself_need_no_channel(rank: &mut Rank) {
    let memory = Buffer::from_slice(&[1_u64, 2, 0, 0]);
    let region = rank.endpoint.register(&memory, open());
    let (own, at) = (rank.own(), |offset| Remote::new(region.key(), offset));
    let word = |index: usize| memory.slice(8 * index..8 * index + 8).unwrap();
    let context = rank.context();
    context.on_message(1, |_, request, reply| reply.extend(request.iter().rev()));
    // The local buffers are slices of the target region itself, so holding both locks at once would deadlock.
    for operation in [
        Operation::write(word(1), at(16)),
        Operation::fetch_atomic(Op::Sum, Datatype::U64, word(1), word(3), at(0)),
        Operation::atomic(Op::Product, Datatype::U64, &memory, at(0)),
        Operation::read(word(1), at(0)),
    ] {
        context.post(own, &operation).unwrap();
        assert_eq!(context.take_completion(), Some(Completion::Done { tag: 0 }));
    }
    assert_eq!(memory.to_vec::<u64>(), [9, 9, 4, 1]);
    context.post(own, &Operation::message(1, b"abc")).unwrap();
    assert_eq!(context.take_completion(), Some(Completion::Reply { tag: 0, bytes: b"cba".into() }));
}

fn a_long_transfer_holds_up_no_other_context(rank: &mut Rank) {
    let (memory, content) = (Buffer::zeroed(8 + (16 << 20)), noise(0, 16 << 20));
    let keys = rank.share(&memory, open());
    // The target's context 0 makes no progress until the short operations are over, so the long write stays unfinished.
    let mut first = rank.contexts.remove(0);
    rank.meet();
    if rank.index == 0 {
        first
            .post(rank.next(), &Operation::write(content.as_slice(), Remote::new(keys[1], 8)))
            .unwrap();
        for _ in 0..100 {
            let add = Operation::atomic(Op::Sum, Datatype::U64, [1_u64], Remote::new(keys[1], 0));
            assert_eq!(rank.run(rank.next(), add.to_context(1)), Ok(()));
            first.progress();
        }
        assert_eq!(first.wait(MOMENT), Err(am_rdma::Error::TimedOut));
    }
    rank.meet();
    rank.contexts.insert(0, first);
    if rank.index == 0 {
        assert_eq!(rank.context().wait(PATIENCE), Ok(Completion::Done { tag: 0 }));
    }
    rank.meet();
    assert!(
        rank.index == 0 || memory.to_vec::<u8>() == [&100_u64.to_ne_bytes(), &content[..]].concat()
    );
}

fn a_target_pulls_a_long_write_alone(rank: &mut Rank) {
    let (memory, content, writes) = (Buffer::zeroed(ROOM), noise(0, ROOM), Counter::new());
    let keys = rank.share(&memory, open().count_writes(&writes));
    let write = |bytes: &[u8]| Operation::write(bytes, Remote::new(keys[1], 0));
    if rank.index == 0 {
        assert_eq!(rank.run(rank.next(), write(&[])), Ok(()));
        rank.post(rank.next(), &write(&content));
    } else if rank.over == Over::SharedMemory {
        // The origin makes no progress, and no lane holds the whole write, so the target must fetch it by single copy.
        rank.context().wait_for(&writes, 2, PATIENCE).unwrap();
    } else {
        rank.context().wait_for(&writes, 1, PATIENCE).unwrap();
        assert_eq!(rank.context().wait_for(&writes, 2, MOMENT), Err(am_rdma::Error::TimedOut));
    }
    rank.meet_idly();
    assert_eq!(rank.drain().len(), 1 - rank.index);
    rank.meet();
    assert!(rank.index == 0 || memory.to_vec::<u8>() == content && writes.get() == 2);
}
