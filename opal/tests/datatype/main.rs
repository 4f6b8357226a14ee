//! Compares the datatype walk with a plain model, on seeded random datatypes. Open MPI is neither linked nor started.
#![allow(unsafe_code)]

mod model;

use fastrand::Rng;
use model::Buffer;
use policy::tuning::DATATYPE_STAGE;
use shm::{Run, Sink, Source};

/// Runs `test` with each seed below `count`. The last line of a failed test's output names the seed.
fn for_seeds(count: u64, mut test: impl FnMut(&mut Rng)) {
    for seed in 0..count {
        println!("seed {seed}");
        test(&mut Rng::with_seed(seed));
    }
}

/// Cuts `len` bytes into pieces, from single bytes to all that remain.
fn random_pieces(random: &mut Rng, mut len: usize) -> Vec<usize> {
    let mut pieces = Vec::new();
    while len > 0 {
        let longest = [1, 7, 100, len][random.usize(..4)].min(len);
        pieces.push(random.usize(1..=longest));
        len -= pieces[pieces.len() - 1];
    }
    pieces
}

fn random_bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| random.u8(..)).collect()
}

fn offsets_in(run: Run) -> impl Iterator<Item = isize> {
    (0..run.count as isize).flat_map(move |index| {
        let block = run.start as isize + index * run.stride;
        block..block + run.size as isize
    })
}

#[test]
fn length_and_bounds_are_those_of_the_bytes() {
    for_seeds(1500, |random| {
        let buffer = Buffer::random(random, 0);
        let offsets = &buffer.offsets;
        buffer.with_elements(|elements| {
            let (lowest, span) = elements.bounds().unwrap();
            assert_eq!(elements.len(), offsets.len());
            match offsets.iter().min().zip(offsets.iter().max()) {
                Some((min, max)) => assert_eq!((lowest, span), (*min, min.abs_diff(*max) + 1)),
                None => assert_eq!(span, 0),
            }
            if elements.is_in_place() {
                assert_eq!(*offsets, Vec::from_iter(lowest..lowest + span as isize));
            }
        });
    });
}

#[test]
fn runs_name_every_byte_in_order_however_they_are_cut() {
    for_seeds(1500, |random| {
        let buffer = Buffer::random(random, 0);
        buffer.with_elements(|elements| {
            let (mut runs, mut found) = (elements.runs(), Vec::new());
            for piece in random_pieces(random, elements.len()) {
                let end = found.len() + piece;
                if random.bool() {
                    found.extend(runs.take(piece, |_| ()).runs(0..piece).flat_map(offsets_in));
                    assert_eq!(found.len(), end);
                }
                while let remaining @ 1.. = end - found.len() {
                    let run = runs.next(remaining);
                    assert!((1..=remaining).contains(&run.len()), "{run:?} of {remaining}");
                    found.extend(offsets_in(run));
                }
            }
            let (lowest, _) = elements.bounds().unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(|offset| offset + lowest)), buffer.offsets);
        });
    });
}

#[test]
fn packing_and_unpacking_resume_after_any_byte() {
    for_seeds(100, |random| {
        let mut buffer = Buffer::random(random, 0);
        let len = buffer.offsets.len();
        // Every cut of a long buffer would take quadratic time, and the tests below cut those at random.
        for cut in 0..=len.min(200) {
            let mut packed = vec![0; len];
            buffer.with_packer(|mut packer| {
                packer.pack(Sink::from(&mut packed[..cut]));
                packer.pack(Sink::from(&mut packed[cut..]));
            });
            assert_eq!(packed, buffer.packed(), "cut at {cut}");

            let message = random_bytes(random, len);
            let expected = buffer.memory_after(&message);
            buffer.with_unpacker(|mut unpacker| {
                unpacker.unpack(Source::from(&message[..cut]));
                unpacker.unpack(Source::from(&message[cut..]));
            });
            assert_eq!(buffer.memory, expected, "cut at {cut}");
        }
    });
}

#[test]
fn pieces_that_are_packed_or_taken_in_place_make_up_the_message() {
    for_seeds(1500, |random| {
        let (buffer, mut packed) = (Buffer::random(random, 0), Vec::new());
        buffer.with_packer(|mut packer| {
            for piece in random_pieces(random, buffer.offsets.len()) {
                let done = packed.len();
                assert_eq!(packer.len(), buffer.offsets.len() - done);
                match random.bool().then(|| packer.take_in_place(piece)).flatten() {
                    Some(bytes) => bytes.append_to(&mut packed),
                    None => {
                        packed.resize(done + piece, 0);
                        packer.pack(Sink::from(&mut packed[done..]));
                    }
                }
            }
        });
        assert_eq!(packed, buffer.packed());
    });
}

#[test]
fn unpacking_writes_only_the_buffers_bytes_and_drops_a_surplus() {
    for_seeds(1500, |random| {
        let mut buffer = Buffer::random(random, 0);
        let len = random.usize(..=buffer.offsets.len() * 3 / 2 + 1);
        let message = random_bytes(random, len);
        let expected = buffer.memory_after(&message);
        buffer.with_unpacker(|mut unpacker| {
            let mut rest = &message[..];
            for piece in random_pieces(random, len) {
                let bytes = Source::from(rest.split_off(..piece).unwrap());
                if piece > unpacker.remaining() || random.bool() {
                    unpacker.unpack(bytes);
                } else if random.bool() && unpacker.is_in_place() {
                    unpacker.take_in_place(piece).unwrap().put(bytes);
                } else {
                    unpacker.take(piece).put(0, bytes).unwrap();
                }
            }
        });
        assert_eq!(buffer.memory, expected);
    });
}

#[test]
fn a_copy_between_two_datatypes_keeps_the_packed_order() {
    for_seeds(200, |random| {
        // One copy in four is long enough to fill the staging buffer more than twice.
        let min_len = if random.u8(..4) == 0 { DATATYPE_STAGE * 5 / 2 } else { 0 };
        let (from, mut to) = (Buffer::random(random, min_len), Buffer::random(random, min_len));
        let expected = to.memory_after(&from.packed());
        let surplus = from.offsets.len().saturating_sub(to.offsets.len());
        from.with_packer(|mut packer| {
            to.with_unpacker(|mut unpacker| unpacker.unpack_from(&mut packer));
            assert_eq!(packer.len(), surplus);
        });
        assert_eq!(to.memory, expected);
    });
}
