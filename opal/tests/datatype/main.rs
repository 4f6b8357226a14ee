//! Compares the datatype walk with a plain model, on seeded random datatypes. Open MPI is neither linked nor started.
#![allow(unsafe_code)]

mod memory;
mod model;

use std::collections::HashSet;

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
        let longest = [1, 7, 100, 2000, len][random.usize(..5)].min(len);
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

#[test]
fn a_window_is_read_and_written_through_its_runs() {
    for_seeds(400, |random| {
        let (mut window, mut own) = (Buffer::random(random, 0), Buffer::random(random, 0));
        let (len, lowest) = (window.offsets.len().min(own.offsets.len()), window.lowest());
        let expected = own.memory_after(&window.packed());
        window.with_elements(|elements| {
            let bytes = Source::from(&window.memory[lowest..]);
            own.with_unpacker(|mut unpacker| unpacker.unpack_out_of(bytes, elements.runs(), len));
        });
        assert_eq!(own.memory, expected);

        random.fill(&mut own.memory);
        let (expected, mut memory) =
            (window.memory_after(&own.packed()), std::mem::take(&mut window.memory));
        window.with_elements(|elements| {
            let bytes = Sink::from(&mut memory[lowest..]);
            own.with_packer(|mut packer| packer.pack_into(bytes, elements.runs(), len));
        });
        assert_eq!(memory, expected);
    });
}

#[test]
fn bytes_that_are_called_disjoint_are_so_and_can_be_gathered_and_scattered() {
    let mut disjoint = 0;
    for_seeds(600, |random| {
        let buffer = Buffer::random(random, 0);
        let (offsets, lowest, packed) = (&buffer.offsets, buffer.lowest(), buffer.packed());
        let message = random_bytes(random, offsets.len());
        let (mut memory, mut done) = (buffer.memory.clone(), 0);
        buffer.with_elements(|elements| {
            let mut runs = elements.runs();
            for piece in random_pieces(random, offsets.len()) {
                let len = runs.short_disjoint_len().min(offsets.len() - done);
                assert_eq!(HashSet::<_>::from_iter(&offsets[done..done + len]).len(), len);
                disjoint += usize::from(len > 0);

                let mut old = vec![0; piece];
                runs.clone()
                    .gather(Source::from(&buffer.memory[lowest..]), Sink::from(&mut old[..]));
                assert_eq!(old, packed[done..done + piece]);
                runs.scatter(
                    &mut Sink::from(&mut memory[lowest..]),
                    Source::from(&message[done..done + piece]),
                );
                done += piece;
            }
        });
        assert_eq!(memory, buffer.memory_after(&message));
    });
    assert!(disjoint > 100, "only {disjoint} pieces began in a table");
}

#[test]
fn a_plan_is_made_once_in_proportion_to_the_description_and_freed_with_the_type() {
    let mut compiled = 0;
    for_seeds(600, |random| {
        let (before, destructed) = (memory::in_use(), model::DESTRUCTED.get());
        let buffer = Buffer::unused(random, 0);
        let unused = memory::in_use();
        buffer.use_often();
        let plan = memory::in_use() - unused;
        assert!(plan <= 1024 + 16 * buffer.description_len() as isize, "a plan of {plan} bytes");
        compiled += usize::from(plan > 0);
        buffer.use_often();
        assert_eq!(memory::in_use() - unused, plan);
        drop(buffer);
        assert_eq!((memory::in_use(), model::DESTRUCTED.get()), (before, destructed + 1));
    });
    assert!(compiled > 300, "only {compiled} types were compiled");
}

#[test]
fn threads_may_use_a_new_type_at_once() {
    for_seeds(100, |random| {
        let (buffer, start) = (Buffer::unused(random, 0), std::sync::Barrier::new(3));
        let pack = || {
            start.wait();
            buffer.use_often();
            let mut packed = vec![0; buffer.offsets.len()];
            buffer.with_packer(|mut packer| packer.pack(Sink::from(&mut packed[..])));
            assert_eq!(packed, buffer.packed());
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(pack))));
    });
}
