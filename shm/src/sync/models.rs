//! Loom tests of the ring, the doorbell, the claim counter and the deputy's calls, which run small scenarios in all their
//! interleavings.

use std::time::Duration;

use config::Lane;
use loom::thread;

use super::claims::{Claims, Share};
use super::doorbell::{self, Doorbell, Watch, Watcher};
use super::model::{Model, Plain, explore, spin};
use super::presence::{self, Answer, Presence};
use super::ring::{Consumer, Producer, SLOT};
use super::waiters::{Seat, Waiters};
use super::write_only::WriteOnly;

pub const LANE: Lane = Lane::new(1);

fn ring(slots: usize) -> (Producer<Model>, Consumer<Model>) {
    let (memory, credit) = (Model::new(slots * SLOT), Model::new(8));
    (
        Producer::new(WriteOnly::shared(memory.clone()), slots, credit.clone()),
        Consumer::new([memory.clone(), memory], slots, WriteOnly::shared(credit)),
    )
}

#[test]
fn a_ring_hands_payloads_over_in_order_across_a_wrap() {
    explore(|| {
        let ((mut producer, consumer), payloads) = (ring(2), Plain::new(2));
        let written = payloads.clone();
        let writer = thread::spawn(move || {
            for number in 1..=4 {
                written.set(spin(|| producer.reserve()) / SLOT, 10 * number);
                producer.commit(number);
            }
        });
        for number in 1..=4 {
            let entry = spin(|| consumer.peek());
            assert_eq!((entry.label, payloads.get(entry.payload / SLOT)), (number, 10 * number));
            consumer.consume();
        }
        writer.join().unwrap();
        assert!(consumer.peek().is_none());
    });
}

#[test]
fn the_first_of_several_records_brings_the_others_with_it() {
    explore(|| {
        let ((mut producer, consumer), payloads) = (ring(2), Plain::new(2));
        let written = payloads.clone();
        let writer = thread::spawn(move || {
            (0..2).for_each(|slot| written.set(slot, 7));
            producer.commit_several(5, 2);
        });
        assert_eq!(spin(|| consumer.peek()).label, 5);
        consumer.advance();
        assert_eq!(payloads.get(consumer.peek().unwrap().payload / SLOT), 7);
        writer.join().unwrap();
    });
}

#[test]
fn a_bulk_buffer_is_rewritten_only_after_its_reader_has_let_go() {
    explore(|| {
        let ((mut producer, consumer), buffer) = (ring(4), Plain::new(1));
        let written = buffer.clone();
        let writer = thread::spawn(move || {
            for number in 0..2 {
                spin(|| (producer.released() == number).then_some(()));
                written.set(0, number);
                producer.reserve().unwrap();
                producer.commit(0);
            }
        });
        for number in 0..2 {
            spin(|| consumer.peek());
            assert_eq!(buffer.get(0), number);
            consumer.consume();
        }
        writer.join().unwrap();
    });
}

const HAND_OVER: u64 = 99;

type Stream = (Producer<Model>, Consumer<Model>);

/// Two streams with a short ring each, which can both be handed over to one long ring. Returns the streams, their short
/// rings and the long ring.
fn streams() -> ([Stream; 2], [Model; 2], Model) {
    let (short, long) = ([(); 2].map(|()| Model::new(2 * SLOT)), Model::new(4 * SLOT));
    let ends = short.clone().map(|short| {
        let credit = Model::new(8);
        let producer = Producer::new(WriteOnly::shared(short.clone()), 2, credit.clone());
        (producer, Consumer::new([short, long.clone()], 2, WriteOnly::shared(credit)))
    });
    (ends, short, long)
}

/// Reads the label of the next message, if one has come. It follows hand-overs, which lead to the long ring and back in
/// turn.
fn read(consumer: &Consumer<Model>, is_long: &mut bool) -> Option<u64> {
    loop {
        let label = consumer.peek()?.label;
        consumer.advance();
        if label == HAND_OVER {
            *is_long = !*is_long;
            consumer.follow(is_long.then_some(0), if *is_long { 4 } else { 2 });
        }
        consumer.release();
        if label != HAND_OVER {
            return Some(label);
        }
    }
}

#[test]
fn a_ring_that_passes_from_one_stream_to_another_keeps_each_in_order_and_apart() {
    explore(|| {
        let ([(mut first, one), (mut second, other)], [short, _], long) = streams();
        let writer = thread::spawn(move || {
            let ring = |memory: &Model| WriteOnly::shared(memory.clone());
            first.hand_over(HAND_OVER, ring(&long), 4);
            first.commit(1);
            spin(|| (first.released() >= 1).then_some(()));
            first.hand_over(HAND_OVER, ring(&short), 2);
            first.commit(2);
            spin(|| (first.released() >= 3).then_some(()));
            // The second stream's records get the same stamps that the first stream left in the long ring.
            second.hand_over(HAND_OVER, ring(&long), 4);
            second.commit(3);
        });
        let [mut is_long, mut is_other_long] = [false; 2];
        assert_eq!([(); 2].map(|()| spin(|| read(&one, &mut is_long))), [1, 2]);
        assert_eq!(spin(|| read(&other, &mut is_other_long)), 3);
        writer.join().unwrap();
        assert_eq!([read(&one, &mut is_long), read(&other, &mut is_other_long)], [None; 2]);
    });
}

/// The writer stops after each number of steps in turn, for example with a payload written but not committed.
#[test]
fn a_writer_that_dies_halfway_leaves_its_whole_messages_and_holds_up_no_other() {
    for steps in 0..=5 {
        explore(move || {
            let ([(mut dying, one), (mut living, other)], _, long) = streams();
            let payloads = Plain::new(2);
            let written = payloads.clone();
            let writer = thread::spawn(move || {
                for step in 0..steps {
                    match step {
                        0 | 3 => written.set(step / 3, 7),
                        1 | 4 => dying.commit(step as u64 / 3),
                        _ => dying.hand_over(HAND_OVER, WriteOnly::shared(long.clone()), 4),
                    }
                }
            });
            living.commit(5);
            let (mut is_long, mut heard) = (false, Vec::new());
            let mut listen = || {
                while let Some(label) = read(&one, &mut is_long) {
                    assert_eq!(payloads.get(label as usize), 7);
                    heard.push(label);
                }
            };
            listen();
            assert_eq!(read(&other, &mut false), Some(5));
            writer.join().unwrap();
            listen();
            assert_eq!(heard, [0, 1][..(steps + 1) / 3]);
        });
    }
}

#[test]
fn a_writer_that_sleeps_for_lack_of_room_is_woken_by_the_credit() {
    explore(|| {
        let ((mut producer, consumer), word) = (ring(1), Model::new(8));
        let doorbell = Doorbell(Model::new(doorbell::SIZE));
        let (stall, bell) = (Waiters(word.clone()), doorbell.clone());
        producer.commit(0);
        let reader = thread::spawn(move || {
            consumer.consume();
            if stall.has_any() && stall.take().contains(Seat::of(0)) {
                bell.notify(LANE, 1);
            }
        });
        while producer.reserve().is_none() {
            if Waiters(word.clone()).enlist(Seat::of(0)) {
                doorbell.sleep(Duration::MAX);
            }
        }
        reader.join().unwrap();
    });
}

#[test]
fn a_sleeper_hears_every_writer_and_sees_what_it_wrote() {
    explore(|| {
        let (doorbell, letters) = (Doorbell(Model::new(doorbell::SIZE)), Plain::new(2));
        let writers = [0, 1].map(|writer| {
            let (doorbell, letters) = (doorbell.clone(), letters.clone());
            thread::spawn(move || {
                letters.set(writer, 7);
                doorbell.notify(LANE, 1 << writer);
            })
        });
        let mut heard = 0;
        while heard != 0b11 {
            doorbell.sleep(Duration::MAX);
            heard |= doorbell.take(LANE);
            (0..2).filter(|at| heard >> at & 1 == 1).for_each(|at| assert_eq!(letters.get(at), 7));
        }
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    });
}

/// Races a send against the end of a watch. `writers_view` decides whether the writer's light fence is a real one.
fn end_a_watch_during_a_send(writers_view: fn(Model) -> Model) {
    explore(move || {
        let (mut producer, consumer) = ring(2);
        let (doorbell, word) = (Doorbell(Model::new(doorbell::SIZE)), Model::new(8));
        let (watch, bell) = (Watcher(WriteOnly::shared(word.clone())), doorbell.clone());
        watch.begin();
        let writer = thread::spawn(move || {
            producer.reserve().unwrap();
            producer.commit(0);
            if Watch(writers_view(word)).must_notify() {
                bell.notify(LANE, 1);
            }
        });
        watch.end();
        let was_seen = consumer.peek().is_some();
        writer.join().unwrap();
        assert!(was_seen || doorbell.take(LANE) == 1, "unannounced");
    });
}

#[test]
fn a_record_sent_as_a_watch_ends_is_seen_or_announced() {
    end_a_watch_during_a_send(std::convert::identity);
}

/// Without a fence the record can be missed, which is why a receiver also visits rings that nobody has announced.
#[test]
#[should_panic = "unannounced"]
fn a_store_that_lingers_past_the_end_of_a_watch_goes_unannounced() {
    end_a_watch_during_a_send(Model::without_membarrier);
}

/// The origin finishes two transfers, alone if need be, and reuses each transfer's memory as soon as all its bytes are
/// accounted for. Loom would report any later access by the partner as a race.
#[test]
fn a_late_partner_never_touches_a_transfer_that_has_ended() {
    const STARTS: [usize; 2] = [0, 2];
    fn copy_what_is_left(
        claims: &Claims<Model>,
        side: fn(u64, usize) -> Share,
        start: usize,
        bytes: &Plain,
    ) -> u64 {
        let mut share = side(start as u64, 2);
        let cells =
            std::iter::from_fn(|| claims.claim(&mut share, 1)).flatten().map(|at| start + at);
        cells.map(|at| bytes.set(at, bytes.get(at) + 1)).count() as u64
    }
    explore(|| {
        let (counter, bytes, (mut replies, answers)) = (Model::new(8), Plain::new(4), ring(2));
        let (claims, theirs) = (Claims(counter.clone()), bytes.clone());
        let partner = thread::spawn(move || {
            for start in STARTS {
                let copied = copy_what_is_left(&claims, Share::of_target, start, &theirs);
                if copied > 0 {
                    replies.reserve().unwrap();
                    replies.commit(copied);
                }
            }
        });
        for start in STARTS {
            let mut settled =
                copy_what_is_left(&Claims(counter.clone()), Share::of_origin, start, &bytes);
            if settled < 2 {
                settled += spin(|| answers.peek()).label;
                answers.consume();
            }
            assert_eq!(settled, 2);
            for at in start..start + 2 {
                assert_eq!(bytes.get(at), 1, "each byte is copied once");
                bytes.set(at, 99);
            }
        }
        partner.join().unwrap();
        assert!((0..4).all(|at| bytes.get(at) == 99));
    });
}

#[test]
fn a_deputy_comes_to_each_call_that_it_has_answered_and_ends_when_dismissed() {
    explore(|| {
        let presence = Presence(Model::new(presence::SIZE));
        assert_eq!((presence.call(5), presence.call(6)), (Answer::Unstarted, Answer::Unavailable));
        let own = presence.clone();
        let deputy = thread::spawn(move || {
            let mut cores = Vec::new();
            while let Some(core) = own.wait_for_call() {
                cores.push(core);
                own.note_step();
                own.end_visit(core);
            }
            cores
        });
        spin(|| (presence.call(0) == Answer::Coming).then_some(()));
        spin(|| (presence.steps() == 2).then_some(()));
        presence.dismiss();
        assert_eq!((deputy.join().unwrap(), presence.call(0)), (vec![5, 0], Answer::Unavailable));
    });
}
