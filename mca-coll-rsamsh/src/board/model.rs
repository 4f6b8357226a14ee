//! Loom models of two ranks that publish and read steps, free their boards, and reuse the memory.

use shm::model::{Model, Plain, both, explore, spin};

use super::*;

fn header(remaining: usize) -> StepHeader {
    StepHeader { remaining, piece: 0, is_uneven: false, is_zero_copy: false, check: CallHash(0) }
}

fn boards() -> [Board<Model>; 2] {
    [1, 3].map(|identity| Board::new(Model::new(LEN), identity)).map(|board| {
        board.open();
        board
    })
}

/// Overwrites a freed board as its memory's next user might, with words that look like a rank that is far ahead.
fn use_again(board: &Board<Model>, stamp: Stamp) {
    board.words.store(FINISHED, stamp.next_collective().0, Relaxed);
    board.words.store(slot_at(stamp) + HEADER, 0, Relaxed);
}

#[test]
fn a_freed_board_is_used_again_only_after_it_has_been_read() {
    for reader_finishes in [false, true] {
        explore(move || {
            let (boards, data, stamp) =
                (boards(), Plain::new(1), Stamp::default().next_collective());
            both(move |rank| {
                let [root, reader] = &boards;
                if rank == 0 {
                    data.set(0, 7);
                    root.show(stamp, header(5));
                    root.close();
                    spin(|| reader.has_finished(stamp).then_some(()));
                    use_again(root, stamp);
                    data.set(0, 0);
                } else {
                    spin(|| root.has(stamp).then_some(()));
                    assert_eq!((root.header(stamp).remaining, data.get(0)), (5, 7));
                    if reader_finishes {
                        reader.finish_before(stamp.next_collective());
                    }
                    reader.close();
                    use_again(reader, stamp);
                }
            });
        });
    }
}

#[test]
fn a_slot_is_written_again_only_after_it_has_been_read() {
    explore(|| {
        let (boards, data, first) = (boards(), Plain::new(1), Stamp::default().next_collective());
        let again = (0..SLOTS).fold(first, |stamp, _| stamp.next_step());
        both(move |rank| {
            let [root, reader] = &boards;
            for (stamp, remaining) in [(first, REMAINING_MAX + 1), (again, 2)] {
                if rank == 0 {
                    spin(|| (stamp == first || reader.has_finished(first)).then_some(()));
                    data.set(0, remaining as u64);
                    root.show(stamp, header(remaining));
                } else {
                    spin(|| root.has(stamp).then_some(()));
                    assert_eq!(
                        (root.header(stamp).remaining, data.get(0)),
                        (remaining, remaining as u64)
                    );
                    reader.finish_before(stamp.next_step());
                }
            }
        });
    });
}

#[test]
fn a_writer_that_has_gone_on_is_not_taken_to_have_left_out_its_step() {
    explore(|| {
        let (boards, stamp) = (boards(), Stamp::default().next_collective());
        both(move |rank| match rank {
            0 => {
                boards[0].show(stamp, header(1));
                boards[0].finish_before(stamp.next_collective());
                boards[0].close();
            }
            _ => assert!(!boards[0].has_finished(stamp) || boards[0].has(stamp)),
        });
    });
}
