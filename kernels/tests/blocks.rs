//! Checks that a kernel gives the same bytes for a run of any shape as it does for the same elements one at a time.

use rsamsh_kernels::{Action, Datatype, LongDouble, Op};
use shm::{Run, Sink, Source};

/// Returns `len` bytes that hold small numbers of `datatype`, so that no float is a NaN and many values are equal.
fn numbers(random: &mut fastrand::Rng, datatype: Datatype, len: usize) -> Vec<u8> {
    use Datatype::*;
    let mut bytes = Vec::new();
    while bytes.len() < len {
        let value = random.i8(-3..4);
        match datatype {
            F32 | ComplexF32 => bytes.extend((f32::from(value) / 3.0).to_ne_bytes()),
            F64 | ComplexF64 => bytes.extend((f64::from(value) / 3.0).to_ne_bytes()),
            LongDouble | ComplexLongDouble => bytes.extend(long(value).to_ne_bytes()),
            _ => bytes.extend(std::iter::repeat_n(value as u8, datatype.size())),
        }
    }
    bytes
}

fn long(thirds: i8) -> LongDouble {
    (f64::from(thirds) / 3.0).into()
}

#[test]
fn a_run_is_updated_as_its_elements_would_be() {
    let random = &mut fastrand::Rng::with_seed(1);
    let pairs =
        Datatype::ALL.iter().flat_map(|datatype| Op::ALL.iter().map(move |op| (*datatype, *op)));
    for action in pairs.map(|(datatype, op)| Action { op, datatype, fetches: false }) {
        for _ in 0..if action.exists() { 20 } else { 0 } {
            let (unit, is_long) = (action.datatype.size(), random.bool());
            let size = unit * random.usize(1..=(if is_long { 700 } else { 40 } / unit));
            let count = if is_long { random.usize(1..3) } else { random.usize(1..200) };
            // One stride in four makes the blocks overlap.
            let stride = size + unit * random.usize(..4) - unit;
            let (shift, span) = (random.usize(..64), stride * (count - 1) + size);
            let run = Run { start: shift, size, stride: stride as isize, count };
            let before = [vec![0; shift], numbers(random, action.datatype, span + 64)].concat();
            let input = [(); 2].map(|()| numbers(random, action.datatype, run.len()));
            let from = |at: usize| input.each_ref().map(|input| Source::from(&input[at..]));

            let (mut cells, mut expected) = (before.clone(), before.clone());
            action.apply(Sink::from(&mut cells[..]), run, from(0)).unwrap();
            for at in (0..run.len()).step_by(unit) {
                let one = run.after(at, unit);
                action.apply(Sink::from(&mut expected[..]), one, from(at)).unwrap();
            }
            assert!(cells == expected, "{action:?} on {run:?}");

            if count == 1 && action.inputs() == 1 {
                let (mut apart, block) = (before.clone(), shift..shift + size);
                apart[block.clone()].fill(0x55);
                let old = Source::from(&before[block.clone()]);
                action.combine(Sink::from(&mut apart[block]), old, from(0)[0]).unwrap();
                assert!(apart == expected, "{action:?} of {size} bytes into a third buffer");
            }
        }
    }
}

#[test]
fn the_loops_for_long_double_agree_with_its_operators_padding_included() {
    let result = |op, datatype, old: [LongDouble; 2], operands: [LongDouble; 2]| {
        let [old, operands] =
            [old, operands].map(|pair| pair.map(LongDouble::to_ne_bytes).concat());
        let mut cells = vec![0x55; old.len()];
        let action = Action { op, datatype, fetches: false };
        action.combine(Sink::from(&mut cells[..]), old[..].into(), operands[..].into()).unwrap();
        cells
    };
    let [a, b, c, d] = [1, -2, 5, -7].map(long);
    for (op, datatype, expected) in [
        (Op::Sum, Datatype::LongDouble, [a + c, b + d]),
        (Op::Product, Datatype::LongDouble, [a * c, b * d]),
        (Op::Min, Datatype::LongDouble, [a, d]),
        (Op::Max, Datatype::LongDouble, [c, b]),
        (Op::Product, Datatype::ComplexLongDouble, [a * c - b * d, a * d + b * c]),
    ] {
        let expected = expected.map(LongDouble::to_ne_bytes).concat();
        assert_eq!(result(op, datatype, [a, b], [c, d]), expected, "{op:?} of {datatype:?}");
    }
}
