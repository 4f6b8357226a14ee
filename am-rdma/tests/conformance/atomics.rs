//! Checks every atomic on every type against C's own arithmetic, and checks that contended updates are atomic.

use am_rdma::{
    Buffer, Counter, Datatype, Error, Form, Input, LongDouble, Op, Operation, Output, Peer, Remote,
};

use super::reference::Reference;
use super::transfers::{joined, open, pieces_of, scatter};
use super::world::{PATIENCE, Rank, post};

crate::scenarios! {
    every_valid_pair_agrees_with_c_and_every_other_is_an_error: Shape::PAIR;
    long_scattered_vectors_agree_with_c: Shape::PAIR;
    long_scattered_vectors_go_through_full_lanes: Shape::NARROW;
    contended_updates_lose_nothing: Shape { ranks: 4, contexts: 2, ..Shape::PAIR };
}

use long_scattered_vectors_agree_with_c as long_scattered_vectors_go_through_full_lanes;

fn atomic(
    (form, op, datatype): (Form, Op, Datatype),
    [operands, compares]: [Input; 2],
    old: Output,
    there: Remote,
) -> Operation {
    match form {
        Form::Write => Operation::atomic(op, datatype, operands, there),
        Form::Fetch => Operation::fetch_atomic(op, datatype, operands, old, there),
        Form::Compare => Operation::compare_atomic(op, datatype, operands, compares, old, there),
    }
}

fn forms_of(op: Op) -> &'static [Form] {
    match op {
        Op::Read => &[Form::Fetch],
        _ if format!("{op:?}").contains("Swap") => &[Form::Compare],
        _ => &[Form::Write, Form::Fetch],
    }
}

fn every_valid_pair_agrees_with_c_and_every_other_is_an_error(rank: &mut Rank) {
    let keys = rank.share(&Buffer::zeroed(1 << 20), open());
    if rank.index == 1 {
        return;
    }
    let (reference, to, mut valid_pairs) = (Reference::compute(), rank.next(), 0);
    let there = |offset: usize| Remote::new(keys[1], offset as u64);
    for (&datatype, &op) in
        Datatype::ALL.iter().flat_map(|datatype| Op::ALL.iter().map(move |op| (datatype, op)))
    {
        let table = reference.table(datatype, op);
        valid_pairs += usize::from(table.is_some());
        for form in [Form::Write, Form::Fetch, Form::Compare] {
            let (kind, size) = ((form, op, datatype), datatype.size());
            let Some(table) = table.filter(|_| forms_of(op).contains(&form)) else {
                let (one, invalid) =
                    (Buffer::zeroed(size), Error::InvalidAtomic(form, op, datatype));
                assert_eq!(form.largest_count(op, datatype), Err(invalid.clone()));
                assert_eq!(
                    rank.run(
                        to,
                        atomic(kind, [(&one).into(), (&one).into()], one.into(), there(0))
                    ),
                    Err(invalid)
                );
                continue;
            };
            assert_eq!(
                (form.largest_count(op, datatype), size),
                (Ok(isize::MAX as usize / size), table.size)
            );
            let (len, start) = (table.old.len(), datatype.alignment());
            // Apply the atomic to all elements at once, and then to each alone, since a single word takes another path.
            for step in [len, size] {
                let (old, new) = (Buffer::zeroed(len), Buffer::zeroed(len));
                assert_eq!(
                    rank.run(to, Operation::write(table.old.as_slice(), there(start))),
                    Ok(())
                );
                for at in (0..len).step_by(step) {
                    let inputs =
                        [&table.operands, &table.compares].map(|all| all[at..at + step].into());
                    rank.post(
                        to,
                        &atomic(
                            kind,
                            inputs,
                            old.slice(at..at + step).unwrap().into(),
                            there(start + at),
                        )
                        .quiet(),
                    );
                }
                assert_eq!(rank.drain(), []);
                assert_eq!(rank.run(to, Operation::read(&new, there(start))), Ok(()));
                assert_eq!(
                    table.mismatch(&new.to_vec(), &table.new),
                    None,
                    "{kind:?} in steps of {step}"
                );
                assert!(
                    form == Form::Write || old.to_vec::<u8>() == table.old,
                    "{kind:?} in steps of {step}"
                );
            }
            if start > 1 {
                let one = Buffer::zeroed(size);
                let misaligned =
                    atomic(kind, [(&one).into(), (&one).into()], one.into(), there(start / 2));
                assert_eq!(rank.run(to, misaligned), Err(Error::Misaligned));
            }
        }
    }
    assert_eq!([valid_pairs, reference.len()], [8 * 19 + 3 * 15 + 3 * 9; 2]);
}

fn long_scattered_vectors_agree_with_c(rank: &mut Rank) {
    let keys = rank.share(&Buffer::zeroed(2 << 20), open());
    if rank.index == 1 {
        return;
    }
    let reference = Reference::compute();
    for (round, &datatype) in Datatype::ALL.iter().cycle().take(6 * Datatype::ALL.len()).enumerate()
    {
        let to = if round % 3 == 0 { rank.own() } else { rank.next() };
        let ops: Vec<_> =
            Op::ALL.iter().filter(|op| reference.table(datatype, **op).is_some()).collect();
        let op = *rank.random.choice(ops).unwrap();
        let (form, table) =
            (*rank.random.choice(forms_of(op)).unwrap(), reference.table(datatype, op).unwrap());
        let len =
            (rank.random.usize(..1 << 20) >> rank.random.u32(..3).pow(4)) / table.size * table.size;
        let long = |values: &[u8]| values.iter().copied().cycle().take(len).collect::<Vec<_>>();
        let places = scatter(&mut rank.random, len, table.size)
            .0
            .into_iter()
            .map(|(at, len)| (at as u64, len));
        let there = Remote::scattered(keys[to.0 as usize], places).unwrap();
        let inputs = [&table.operands, &table.compares]
            .map(|all| Input::scattered(pieces_of(&mut rank.random, &long(all))));
        let (old, new) = (pieces_of(&mut rank.random, &vec![0; len]), Buffer::zeroed(len));
        for operation in [
            Operation::write(long(&table.old).as_slice(), there.clone()),
            atomic((form, op, datatype), inputs, Output::scattered(old.clone()), there.clone()),
            Operation::read(&new, there),
        ] {
            assert_eq!(rank.run(to, operation), Ok(()));
        }
        assert_eq!(
            table.mismatch(&new.to_vec(), &long(&table.new)),
            None,
            "{form:?} {op:?} {datatype:?}"
        );
        assert!(
            form == Form::Write || joined(&old) == long(&table.old),
            "{form:?} {op:?} {datatype:?}"
        );
    }
}

/// Two threads on each rank update rank 0, whose own two threads serve them and update it too.
fn contended_updates_lose_nothing(rank: &mut Rank) {
    const ROUNDS: usize = 300;
    const THREADS: usize = 8;
    const BYTES: usize = 9000;
    // The wide elements cross the borders between the buffer's lock stripes, and a vector atomic covers the ticket too.
    const WIDE: usize = 300;
    let [ticket, swapped, bytes, wide] = [0, 8, 16, 12_304];
    let (memory, finished) = (Buffer::zeroed(32 << 10), Counter::new());
    let keys = rank.share(&memory, open());
    let signals = rank.share(&Buffer::zeroed(0), open().count_writes(&finished));
    let there = |offset: usize| Remote::new(keys[0], offset as u64);
    let step = [LongDouble::from(1.0), LongDouble::from(-2.0)];

    let work = |index: usize, context: &mut am_rdma::Context, is_host: bool| {
        let (tickets, found, mut guess) = (Buffer::zeroed(8 * ROUNDS), Buffer::zeroed(8), 0_u64);
        let mut start = |operation: Operation, waits: bool| {
            post(context, Peer(0), &operation.to_context(index).quiet());
            assert!(!waits || context.flush(PATIENCE).is_ok());
        };
        for round in 0..ROUNDS {
            let mine = tickets.slice(8 * round..8 * round + 8).unwrap();
            let draw =
                Operation::fetch_atomic(Op::Sum, Datatype::U64, [1_u64], mine, there(ticket));
            start(draw, false);
            start(
                Operation::atomic(Op::Sum, Datatype::U64, [1_u64 << 32, 0], there(ticket)),
                false,
            );
            start(Operation::atomic(Op::Sum, Datatype::U8, [1_u8; BYTES], there(bytes)), false);
            start(
                Operation::atomic(Op::Sum, Datatype::ComplexLongDouble, [step; WIDE], there(wide)),
                false,
            );
            loop {
                start(
                    Operation::compare_atomic(
                        Op::SwapIfEq,
                        Datatype::U64,
                        [guess + 1],
                        [guess],
                        &found,
                        there(swapped),
                    ),
                    true,
                );
                if std::mem::replace(&mut guess, found.get(0).unwrap()) == guess {
                    break;
                }
            }
        }
        start(Operation::write([0_u8; 0], Remote::new(signals[0], 0)), true);
        assert!(!is_host || context.wait_for(&finished, THREADS as u64, PATIENCE).is_ok());
        while context.progress() {}
        assert_eq!(context.take_completion(), None);
        tickets.to_vec::<u64>()
    };
    let is_host = rank.index == 0;
    let tickets = std::thread::scope(|scope| {
        let threads: Vec<_> = rank
            .contexts
            .iter_mut()
            .enumerate()
            .map(|(index, context)| scope.spawn(move || work(index, context, is_host)))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });

    let all = rank
        .gather(tickets.iter().map(|ticket| format!("{} ", *ticket as u32)).collect::<String>())
        .concat();
    let mut all: Vec<usize> =
        all.split_whitespace().map(|ticket| ticket.parse().unwrap()).collect();
    all.sort_unstable();
    let total = THREADS * ROUNDS;
    assert!(all.into_iter().eq(0..total));
    if is_host {
        assert_eq!(memory.get(ticket), Ok((total << 32 | total) as u64));
        assert_eq!(memory.get(swapped), Ok(total as u64));
        assert_eq!(
            memory.slice(bytes..bytes + BYTES).unwrap().to_vec::<u8>(),
            [total as u8; BYTES]
        );
        let sum = step.map(|part| part * LongDouble::from(total as f64));
        assert_eq!(
            memory.slice(wide..wide + 32 * WIDE).unwrap().to_vec::<[LongDouble; 2]>(),
            [sum; WIDE]
        );
    }
}
