//! Tests of the lanes between real nodes, with real sockets and segments, side by side in one process. Most run both
//! over shared memory and over the stand-in for libscif.

#[path = "../../tests/scif/standin.rs"]
mod standin;

use std::sync::Barrier;
use std::time::{Duration, Instant};

use config::{Counter, Counts, Settings, Transport};
use policy::tuning::MIGRATORY_BUFFERS;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rsamsh_shm::{
    Error, Event, Lane, MAX_MESSAGE, Message, Node, Parcel, PeerId, Queue, Receiver, Refusal,
    Region, SendOutcome, Sender, Sink, Source, Usage, User,
};

const LANES: [Lane; 3] = [Lane::new(0), Lane::new(1), Lane::new(2)];
const SHORT_RING: usize = 4;
const POOLED_RINGS: usize = 64;

/// A test message: its tag and its bytes.
#[derive(Clone, Debug, PartialEq)]
struct Letter(u8, Vec<u8>);

impl Letter {
    fn of(message: Message<'_>) -> Self {
        let mut bytes = Vec::new();
        message.bytes.append_to(&mut bytes);
        Self(message.tag, bytes)
    }

    fn new(number: usize, len: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(number as u64);
        Self(number as u8, (0..len).map(|_| random.u8(..)).collect())
    }
}

impl Parcel for Letter {
    fn tag(&self) -> u8 {
        self.0
    }

    fn bytes(&self) -> Source<'_> {
        self.1.as_slice().into()
    }
}

struct Rank {
    node: Node,
    counts: &'static Counts,
    queue: Queue<Letter>,
    receiver: Receiver,
    second: Sender,
    unread: Receiver,
    received: Vec<(PeerId, Letter)>,
}

impl Rank {
    fn new(settings: &Settings) -> Self {
        Self::with(settings, |usage| usage)
    }

    fn reentrant(settings: &Settings) -> Self {
        Self::with(settings, |usage| Usage { is_reentrant: true, ..usage })
    }

    fn with(settings: &Settings, adjust: fn(Usage) -> Usage) -> Self {
        let counts = Box::leak(Box::default());
        let node = Node::open(settings, LANES.len(), 0, counts).unwrap();
        let [first, second] =
            [0, 1].map(|at| node.open_lane(adjust(Usage::two_way(LANES[at], settings.bulk_quota))));
        let (queue, receiver) = (Queue::new(first.sender), first.receiver);
        let (second, unread) = (second.sender, second.receiver);
        Self { node, counts, queue, receiver, second, unread, received: Vec::new() }
    }

    fn connect(&mut self, other: &Self) -> PeerId {
        let peer = self.node.add_peer(other.node.address()).unwrap();
        until(|| self.queue.link(peer).is_ok());
        peer
    }

    fn progress(&mut self) {
        self.queue.flush(|_, outcome| assert_eq!(outcome, SendOutcome::Sent));
        self.unread.poll(|_| Err("a message on the second lane"));
        self.receiver.poll(|message| {
            self.received.push((message.from, Letter::of(message)));
            Ok(())
        });
    }

    fn receive(&mut self, count: usize, from: &mut Self) -> Vec<Letter> {
        until(|| {
            from.progress();
            self.progress();
            self.received.len() >= count
        });
        self.received.drain(..).map(|(_, letter)| letter).collect()
    }

    /// Sends messages of `len` bytes until one is refused. Returns how many were sent, and the refusal.
    fn fill(&mut self, to: PeerId, len: usize) -> (usize, Refusal) {
        let mut outcomes = std::iter::repeat_with(|| {
            self.queue.reserve(to, 0, len).map(|reservation| reservation.commit(0))
        });
        (0..).zip(&mut outcomes).find_map(|(sent, outcome)| Some((sent, outcome.err()?))).unwrap()
    }
}

fn until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_done() {
        assert!(Instant::now() < deadline, "the condition was still false after 30 seconds");
    }
}

fn ranks<const N: usize>(settings: &Settings) -> [Rank; N] {
    std::array::from_fn(|_| Rank::new(settings))
}

/// Makes two tests of each scenario, one over shared memory and one over SCIF. The scenario gets the settings that
/// choose the transport.
macro_rules! over_both {
    ($($name:ident),* $(,)?) => {
        mod shared_memory {
            $(#[test] fn $name() { super::in_shared_memory(super::$name) })*
        }

        mod scif {
            $(#[test] fn $name() { super::on_a_machine(super::$name) })*
        }
    };
}

fn in_shared_memory(scenario: fn(&Settings)) {
    scenario(&Settings { transport: Transport::Shm, ..Settings::default() });
}

fn on_a_machine(scenario: fn(&Settings)) {
    let folder = tempfile::tempdir().unwrap();
    let scif_library = standin::install(folder.path()).display().to_string();
    let settings = Settings { transport: Transport::Scif, scif_library, ..Settings::default() };
    scenario(&settings);
}

over_both!(
    a_lane_delivers_what_a_plain_queue_would,
    a_rank_can_send_to_itself,
    two_ranks_that_start_at_once_get_one_link,
    senders_that_share_a_doorbell_bit_are_all_heard,
    a_sleeper_is_woken_by_a_sender_that_it_does_not_watch,
    a_poll_set_changes_with_each_message_and_only_then,
    a_full_lane_does_not_hold_up_another,
    a_peer_that_does_not_read_holds_only_its_quota,
    a_pool_that_one_peer_holds_stops_nobody_and_is_refilled_when_its_holder_goes,
    what_a_rank_sent_outlives_it_and_its_leaving_is_no_error,
    a_peer_that_is_gone_before_first_use_is_reported,
    a_lane_that_opens_late_gets_what_was_sent_before,
    a_poll_from_inside_a_delivery_goes_on_in_order_and_spares_the_outer_message,
    every_offender_of_a_poll_is_rejected_and_heard_no_further,
);

fn a_lane_delivers_what_a_plain_queue_would(base: &Settings) {
    let config = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest!(config, |(
        ring_slots in prop::sample::select(vec![2, 8, 128]),
        bulk_size in prop::sample::select(vec![0, 70_000, 1 << 20]),
        bulk_quota in prop::sample::select(vec![1024, 1 << 18]),
        watched_peers in 0..2usize,
        steps in prop::collection::vec((0..=MAX_MESSAGE, 0..14u32, 0..4u8), 1..60),
    )| {
        let settings = Settings {
            ring_slots, bulk_size, scif_bulk_size: bulk_size, bulk_quota, watched_peers, ..base.clone()
        };
        let ([mut a, mut b], mut model) = (ranks(&settings), Vec::new());
        let to = a.node.add_peer(b.node.address()).unwrap();
        for (len, shift, action) in steps {
            let letter = Letter::new(model.len(), len >> shift);
            match action {
                0 => a.progress(),
                1 => b.progress(),
                2 => if let Ok(mut reservation) = a.queue.reserve(to, 14, letter.1.len()) {
                    reservation.sink().put(letter.bytes());
                    reservation.commit(letter.0);
                    model.push(letter);
                },
                _ => {
                    model.push(letter.clone());
                    a.queue.send(to, letter);
                }
            }
        }
        prop_assert!(b.receive(model.len(), &mut a) == model);
        let is_counted = a.counts.get(Counter::ScifSends) > 0;
        prop_assert_eq!(is_counted, base.transport == Transport::Scif && !model.is_empty());
    });
}

fn a_sleeper_is_woken_by_a_sender_that_it_does_not_watch(base: &Settings) {
    let [mut a, mut b] = ranks(base);
    let to = a.connect(&b);
    for number in 0..3 {
        until(|| {
            b.progress();
            b.receiver.is_quiet() && !b.node.is_notified(LANES[0])
        });
        a.queue.send(to, Letter::new(number, 8));
        until(|| {
            b.node.sleep(Duration::from_secs(60));
            b.node.is_notified(LANES[0])
        });
        assert!(b.receive(1, &mut a) == [Letter::new(number, 8)]);
    }
}

fn a_rank_can_send_to_itself(base: &Settings) {
    let [mut rank, mut other] = ranks(base);
    let letters = [0, 56, 57, MAX_MESSAGE].map(|len| Letter::new(len, len));
    assert_eq!(rank.node.add_peer(rank.node.address()), Ok(PeerId::OWN));
    letters.iter().for_each(|letter| drop(rank.queue.send(PeerId::OWN, letter.clone())));
    assert!(rank.receive(4, &mut other) == letters);
}

fn two_ranks_that_start_at_once_get_one_link(base: &Settings) {
    for _ in 0..100 {
        let ([mut a, mut b], start) = (ranks(base), Barrier::new(2));
        let addresses = [*b.node.address(), *a.node.address()];
        std::thread::scope(|scope| {
            for (rank, address) in [&mut a, &mut b].into_iter().zip(addresses) {
                let (peer, start) = (rank.node.add_peer(&address).unwrap(), &start);
                scope.spawn(move || {
                    start.wait();
                    rank.queue.send(peer, Letter::new(1, 100));
                });
            }
        });
        assert_eq!(a.receive(1, &mut b), b.receive(1, &mut a));
        assert!([a, b].iter().all(|rank| rank.counts.get(Counter::Connections) == 1));
    }
}

fn senders_that_share_a_doorbell_bit_are_all_heard(base: &Settings) {
    let [mut hub] = ranks(&Settings { watched_peers: 2, ..base.clone() });
    let mut spokes: [Rank; 70] = ranks(base);
    for round in 0..3 {
        for spoke in &mut spokes {
            let to = spoke.connect(&hub);
            assert!(spoke.queue.send(to, Letter::new(round, 8)).is_some());
        }
        until(|| {
            hub.progress();
            hub.received.len() == 70
        });
        hub.received.sort_by_key(|(from, _)| from.0);
        assert!(
            hub.received.drain(..).eq((1..=70).map(|from| (PeerId(from), Letter::new(round, 8))))
        );
    }
}

fn a_poll_set_changes_with_each_message_and_only_then(base: &Settings) {
    for watched_peers in [0, 1] {
        let [mut a, mut b] = ranks(&Settings { watched_peers, ring_slots: 8, ..base.clone() });
        let (to, mut set) = (a.connect(&b), b.node.poll_set(1));
        // A hundred messages cover the hand-over to the long ring, and several laps of both rings.
        for number in 0..100 {
            a.queue.reserve(to, 0, 0).unwrap().commit(number);
            until(|| !set.is_unchanged());
            assert_eq!(b.receive(1, &mut a), [Letter(number, Vec::new())]);
            until(|| {
                b.progress();
                set.clear();
                b.receiver.add_to(&mut set) && set.is_unchanged()
            });
        }
    }
}

fn a_full_lane_does_not_hold_up_another(base: &Settings) {
    let [mut a, b] = ranks(base);
    let to = a.connect(&b);
    let in_short_ring = if base.transport == Transport::Scif { 0 } else { SHORT_RING - 1 };
    assert_eq!(a.fill(to, 8), (in_short_ring + base.ring_slots, Refusal::Full));
    assert!(a.second.reserve(to, 0, MAX_MESSAGE).is_ok());
}

fn a_peer_that_does_not_read_holds_only_its_quota(base: &Settings) {
    let settings = Settings { bulk_size: 2 << 20, bulk_quota: 256 << 10, ..base.clone() };
    let [mut a, deaf, other] = ranks(&settings);
    for peer in [a.connect(&deaf), a.connect(&other)] {
        assert_eq!(a.fill(peer, 64 << 10), (4, Refusal::Full));
    }
}

fn a_pool_that_one_peer_holds_stops_nobody_and_is_refilled_when_its_holder_goes(base: &Settings) {
    let settings = Settings {
        bulk_size: 200_000,
        scif_bulk_size: 200_000,
        bulk_quota: 1 << 20,
        ..base.clone()
    };
    let [mut a, deaf, mut b] = ranks(&settings);
    let (hoarder, to) = (a.connect(&deaf), a.connect(&b));
    // Over SCIF each peer has a pool of its own, and can hold all three buffers. In the common pool, half is kept for
    // the peers' fair shares, so one peer gets only one buffer of 64 KiB.
    let (is_common, held) = if base.transport == Transport::Scif { (false, 3) } else { (true, 1) };
    assert_eq!(a.fill(hoarder, 64 << 10), (held, Refusal::Full));
    assert_eq!(a.queue.reserve(to, 0, 64 << 10).err(), is_common.then_some(Refusal::Starved));
    assert!(a.queue.reserve(to, 0, 1000).is_ok());
    a.queue.send(to, Letter::new(1, MAX_MESSAGE));
    assert!(b.receive(1, &mut a) == [Letter::new(1, MAX_MESSAGE)]);

    a.queue.forget(hoarder);
    assert_eq!(a.fill(to, 64 << 10), (held, Refusal::Full));
}

fn what_a_rank_sent_outlives_it_and_its_leaving_is_no_error(base: &Settings) {
    let [mut a, mut b, mut other] = ranks(base);
    let (to, from) = (a.connect(&b), b.connect(&a));
    let letters: Vec<_> = (0..100).map(|number| Letter::new(number, 10 * number)).collect();
    letters.iter().for_each(|letter| assert!(a.queue.send(to, letter.clone()).is_some()));
    drop(a);
    until(|| b.node.has_events());
    assert!(matches!(b.node.take_events()[..], [Event::Left(peer)] if peer == from));
    assert!(b.receive(100, &mut other) == letters);

    b.queue.forget(from);
    assert_eq!(b.queue.send(from, Letter::new(0, 0)).unwrap().1, SendOutcome::Undeliverable);
}

fn a_peer_that_is_gone_before_first_use_is_reported(base: &Settings) {
    let [mut a, b] = ranks(base);
    let to = a.node.add_peer(b.node.address()).unwrap();
    drop(b);
    until(|| a.queue.link(to).err() == Some(Refusal::Gone));
    assert!(
        matches!(a.node.take_events()[..], [Event::Lost(peer, Error::Absent | Error::Refused)] if peer == to)
    );
}

fn a_lane_that_opens_late_gets_what_was_sent_before(base: &Settings) {
    let [mut a, b] = ranks(base);
    let (to, usage) = (a.connect(&b), Usage::two_way(LANES[2], base.bulk_quota));
    assert!(Queue::new(a.node.open_lane(usage).sender).send(to, Letter::new(1, 1000)).is_some());
    let (late, mut letters) = (b.node.open_lane(usage).receiver, Vec::new());
    until(|| {
        late.poll(|message| {
            letters.push(Letter::of(message));
            Ok(())
        }) > 0
    });
    assert!(letters == [Letter::new(1, 1000)]);
}

fn a_poll_from_inside_a_delivery_goes_on_in_order_and_spares_the_outer_message(base: &Settings) {
    // The cases are a message in a slot, in a bulk buffer and in parts. The second comes from an unwatched ring.
    for (len, bulk_size, watched_peers) in [(8, 1 << 20, 1), (3000, 1 << 20, 0), (100, 0, 1)] {
        let settings = Settings {
            ring_slots: 8,
            bulk_size,
            scif_bulk_size: bulk_size,
            watched_peers,
            ..base.clone()
        };
        let [mut a, mut b, mut late] = std::array::from_fn(|_| Rank::reentrant(&settings));
        let (to, letters) =
            (a.connect(&b), (0..20).map(|number| Letter::new(number, len)).collect::<Vec<_>>());
        letters.iter().for_each(|letter| drop(a.queue.send(to, letter.clone())));
        let (mut heard, mut is_first) = (Vec::new(), true);
        let mut hear = |message: Message<'_>| {
            heard.push(Letter::of(message));
            Ok(())
        };
        until(|| {
            b.receiver.poll(|outer| {
                hear(outer)?;
                if std::mem::take(&mut is_first) {
                    // The sender keeps sending, so if a nested poll returned credit, the outer message would be
                    // overwritten.
                    assert!(b.receiver.poll(&mut hear) > 0);
                    (0..100).for_each(|_| _ = (a.progress(), b.receiver.poll(&mut hear)));
                    let hub = late.connect(&b);
                    late.queue.send(hub, Letter::new(99, 8));
                    let mut is_late_heard = false;
                    until(|| {
                        b.receiver.poll(|inner| {
                            is_late_heard = Letter::of(inner) == Letter::new(99, 8);
                            Ok(())
                        });
                        is_late_heard
                    });
                    assert!(Letter::of(outer) == letters[0]);
                }
                Ok(())
            });
            !is_first
        });
        assert!(heard.len() > 3);
        heard.extend(b.receive(letters.len() - heard.len(), &mut a));
        assert!(heard == letters);
    }
}

fn every_offender_of_a_poll_is_rejected_and_heard_no_further(base: &Settings) {
    let ([hub], mut spokes, mut heard) = (ranks(base), ranks::<3>(base), 0);
    for spoke in &mut spokes {
        let to = spoke.connect(&hub);
        (0..2).for_each(|number| drop(spoke.queue.send(to, Letter::new(number, 8))));
    }
    let mut events = Vec::new();
    until(|| {
        hub.receiver.poll(|_| {
            heard += 1;
            Err("nonsense")
        });
        events.extend(hub.node.take_events());
        events.len() == 3
    });
    assert!(
        events.iter().all(|event| matches!(event, Event::Lost(_, Error::Protocol("nonsense"))))
    );
    assert_eq!((heard, hub.receiver.poll(|_| Ok(()))), (3, 0));
}

fn hub_and_spokes(ring_slots: usize) -> (Rank, Vec<(Rank, PeerId)>) {
    let settings =
        Settings { transport: Transport::Shm, ring_slots, bulk_size: 0, ..Settings::default() };
    let mut hub = Rank::new(&settings);
    let spokes = Vec::from_iter((0..POOLED_RINGS + 2).map(|_| {
        let spoke = Rank::new(&settings);
        let to = hub.connect(&spoke);
        (spoke, to)
    }));
    (hub, spokes)
}

#[test]
fn long_rings_run_out_and_come_back_from_peers_that_fall_silent_or_go() {
    let (mut hub, mut spokes) = hub_and_spokes(16);
    let long = SHORT_RING - 1 + 16;
    let held = Vec::from_iter(spokes.iter().map(|(_, to)| hub.fill(*to, 8).0));
    assert_eq!(held, [vec![long; POOLED_RINGS], vec![SHORT_RING; 2]].concat());
    for ((spoke, _), held) in spokes.iter_mut().zip(held) {
        assert_eq!(spoke.receive(held, &mut hub).len(), held);
    }

    hub.queue.forget(spokes.remove(0).1);
    let (_, heir) = spokes.pop().unwrap();
    assert_eq!(hub.fill(heir, 8).0, long);

    let (mut busy, to) = spokes.pop().unwrap();
    let mut bursts = (0..1000).map(|_| {
        let sent = hub.fill(to, 8).0;
        spokes.iter_mut().for_each(|(spoke, _)| spoke.progress());
        busy.receive(sent, &mut hub).len()
    });
    assert_eq!(bursts.next(), Some(SHORT_RING));
    assert_eq!(bursts.find(|sent| *sent != SHORT_RING), Some(long));
    assert!(spokes.iter().all(|(spoke, _)| spoke.received.is_empty()));
}

#[test]
fn streams_keep_their_order_while_rings_change_hands() {
    let ((mut hub, mut spokes), mut random) = (hub_and_spokes(8), fastrand::Rng::with_seed(1));
    let mut sent = vec![0; spokes.len()];
    let letter = |at: usize, number: usize| Letter::new(at << 24 | number, number % 90);
    for _ in 0..3000 {
        let at = random.usize(..spokes.len());
        for _ in 0..random.usize(..200) >> random.u32(..8) {
            hub.queue.send(spokes[at].1, letter(at, sent[at]));
            sent[at] += 1;
        }
        for _ in 0..40 {
            let reader = if random.bool() { at } else { random.usize(..spokes.len()) };
            spokes[reader].0.progress();
            hub.progress();
        }
    }
    for (at, (spoke, _)) in spokes.iter_mut().enumerate() {
        assert!(
            spoke
                .receive(sent[at], &mut hub)
                .into_iter()
                .eq((0..sent[at]).map(|number| letter(at, number)))
        );
    }
}

#[test]
fn a_sender_that_is_out_of_slots_or_buffers_is_woken_when_its_peer_reads() {
    for len in [8, 64 << 10] {
        let [mut a, mut b] = ranks(&Settings { transport: Transport::Shm, ..Settings::default() });
        let (to, _) = (a.connect(&b), b.connect(&a));
        a.fill(to, len);
        assert!(!a.queue.prepare_to_sleep());
        assert!(a.fill(to, len) == (0, Refusal::Full) && a.queue.prepare_to_sleep());
        a.progress();
        b.progress();
        let began = Instant::now();
        a.node.sleep(Duration::from_secs(60));
        assert!(began.elapsed() < Duration::from_secs(60) && a.fill(to, len).0 > 0);
    }
}

/// Sends `letters` from `a` to `b`, and checks them there.
fn pass_on(a: &mut Rank, b: &mut Rank, letters: &[Letter]) {
    let to = a.connect(b);
    letters.iter().for_each(|letter| _ = a.queue.send(to, letter.clone()));
    assert!(b.receive(letters.len(), a) == letters);
}

fn migrated(rank: &Rank) -> u64 {
    rank.counts.get(Counter::MigratorySends)
}

#[test]
fn buffers_migrate_once_traffic_goes_both_ways_and_none_is_lost() {
    let [mut a, mut b] = ranks(&Settings::default());
    let burst = Vec::from_iter((0..40).map(|number| Letter::new(number, MAX_MESSAGE)));
    pass_on(&mut a, &mut b, &burst);
    pass_on(&mut a, &mut b, &burst);
    assert_eq!(migrated(&a), 0);
    until(|| {
        pass_on(&mut b, &mut a, &burst);
        let before = migrated(&a);
        pass_on(&mut a, &mut b, &burst);
        migrated(&a) - before == 2 * MIGRATORY_BUFFERS as u64
    });

    let mut random = fastrand::Rng::with_seed(1);
    let peers = [a.connect(&b), b.connect(&a)];
    let mut ends = [(peers[0], a, Vec::new()), (peers[1], b, Vec::new())];
    for number in 0..3000 {
        let (to, rank, sent) = &mut ends[random.usize(..2)];
        let letter = Letter::new(number, random.usize(..=MAX_MESSAGE) >> random.u32(..7));
        match random.u8(..4) {
            0 => rank.progress(),
            1 => drop(rank.queue.reserve(*to, 14, letter.1.len())),
            _ => {
                rank.queue.send(*to, letter.clone());
                sent.push(letter);
            }
        }
    }
    let [(_, mut a, to_b), (_, mut b, to_a)] = ends;
    assert!(b.receive(to_b.len(), &mut a) == to_b && a.receive(to_a.len(), &mut b) == to_a);
    assert!(migrated(&a) > 300 && migrated(&b) > 300);
    pass_on(&mut b, &mut a, &burst);
    let before = migrated(&a);
    pass_on(&mut a, &mut b, &burst);
    assert_eq!(migrated(&a) - before, 2 * MIGRATORY_BUFFERS as u64);
}

#[test]
fn a_segment_can_be_attached_at_any_time_until_its_owner_drops_it() {
    let [mut a, b] = ranks(&Settings::default());
    let owner = a.node.add_peer(b.node.address()).unwrap();
    let byte = |region: &Region| region.source(9999, 1).unwrap().take::<u8>();
    for user in [User::Transport, User::Program] {
        let segment = b.node.create_segment(user, 10_000).unwrap();
        let (id, region) = (segment.id(), a.node.attach(user, owner, segment.id()).unwrap());
        Sink::put_value(&mut region.sink(9999, 1), &7_u8);
        assert_eq!((region.len(), byte(segment.region())), (10_000, Some(7)));
        drop(segment);
        assert!(
            matches!(a.node.attach(user, owner, id), Err(Error::NoSegment))
                && byte(&region) == Some(7)
        );
        // The first round attached without a link. Connecting here makes the second round attach with one.
        a.connect(&b);
    }
    let segment = b.node.create_segment(User::Transport, 1).unwrap();
    drop(b);
    assert!(matches!(a.node.attach(User::Transport, owner, segment.id()), Err(Error::Absent)));
}

#[test]
fn a_forked_child_keeps_only_the_programs_segments() {
    let [rank] = ranks(&Settings::default());
    for (user, is_withheld) in [(User::Transport, true), (User::Program, false)] {
        let segment = rank.node.create_segment(user, 4096).unwrap();
        let start = format!("\n{:x}-", segment.region().address(0).addr());
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let flags =
            maps.split_once(&start).unwrap().1.lines().find(|line| line.starts_with("VmFlags:"));
        assert_eq!(flags.unwrap().contains(" dc"), is_withheld);
    }
}
