//! Real nodes with real sockets and segments, side by side in one process: over shared memory, and over
//! the SCIF stand-in.

#[path = "../../tests/scif/standin.rs"]
mod standin;

use std::sync::Barrier;
use std::time::{Duration, Instant};

use config::{Counter, Counts, Settings, Transport};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rsamsh_shm::{
    Error, Event, Fate, Lane, MAX_MESSAGE, Node, Parcel, PeerId, Queue, Receiver, Refusal, Sender,
    Source,
};

#[derive(Clone, Debug, PartialEq)]
struct Letter(u8, Vec<u8>);

impl Letter {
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
    replies: Sender,
    received: Vec<(PeerId, Letter)>,
}

impl Rank {
    fn new(settings: &Settings) -> Self {
        let counts = Box::leak(Box::default());
        let (node, lanes) = Node::open(settings, 0, counts).unwrap();
        let (queue, receiver) = (Queue::new(lanes.messages.sender), lanes.messages.receiver);
        Self { node, counts, queue, receiver, replies: lanes.replies.sender, received: Vec::new() }
    }

    fn connect(&mut self, other: &Self) -> PeerId {
        let peer = self.node.add_peer(other.node.address()).unwrap();
        until(|| self.queue.link(peer).is_ok());
        peer
    }

    fn progress(&mut self) {
        self.queue.flush(|_, fate| assert_eq!(fate, Fate::Sent));
        self.receiver.poll(|message| {
            let mut bytes = Vec::new();
            message.bytes.append_to(&mut bytes);
            self.received.push((message.from, Letter(message.tag, bytes)));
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

    /// Sends messages until one is refused. Returns how many went, and the refusal.
    fn fill(&mut self, to: PeerId, len: usize) -> (usize, Refusal) {
        let mut outcomes =
            std::iter::repeat_with(|| self.queue.reserve(to, 0, len).map(|room| room.commit(0)));
        (0..).zip(&mut outcomes).find_map(|(sent, outcome)| Some((sent, outcome.err()?))).unwrap()
    }
}

fn until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
    }
}

fn ranks<const N: usize>(settings: &Settings) -> [Rank; N] {
    std::array::from_fn(|_| Rank::new(settings))
}

/// Makes two tests of each scenario, which is given the settings that choose its transport.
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
    a_full_lane_does_not_hold_up_another,
    a_peer_that_does_not_read_holds_only_its_quota,
    an_empty_pool_stops_nobody_and_is_refilled_when_its_holder_goes,
    what_a_rank_sent_outlives_it_and_its_leaving_is_no_error,
    a_peer_that_is_gone_before_first_use_is_reported,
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
                2 => if let Ok(mut room) = a.queue.reserve(to, 14, letter.1.len()) {
                    room.sink().put(letter.bytes());
                    room.commit(letter.0);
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
            b.receiver.is_quiet() && !b.node.is_rung(Lane::Messages)
        });
        a.queue.send(to, Letter::new(number, 8));
        until(|| {
            b.node.sleep(Duration::from_secs(60));
            b.node.is_rung(Lane::Messages)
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

fn a_full_lane_does_not_hold_up_another(base: &Settings) {
    let [mut a, b] = ranks(base);
    let to = a.connect(&b);
    assert_eq!(a.fill(to, 8), (base.ring_slots, Refusal::Full));
    assert!(a.replies.reserve(to, 0, MAX_MESSAGE).is_ok());
}

fn a_peer_that_does_not_read_holds_only_its_quota(base: &Settings) {
    let settings = Settings { bulk_size: 1 << 20, bulk_quota: 256 << 10, ..base.clone() };
    let [mut a, deaf, other] = ranks(&settings);
    for peer in [a.connect(&deaf), a.connect(&other)] {
        assert_eq!(a.fill(peer, 64 << 10), (4, Refusal::Full));
    }
}

fn an_empty_pool_stops_nobody_and_is_refilled_when_its_holder_goes(base: &Settings) {
    let settings = Settings {
        bulk_size: 200_000,
        scif_bulk_size: 200_000,
        bulk_quota: 1 << 20,
        ..base.clone()
    };
    let [mut a, deaf, mut b] = ranks(&settings);
    let (hoarder, to) = (a.connect(&deaf), a.connect(&b));
    assert_eq!(a.fill(hoarder, 64 << 10), (3, Refusal::Full));
    // Over SCIF each peer has a pool of its own.
    let starved = (base.transport != Transport::Scif).then_some(Refusal::Starved);
    assert_eq!(a.queue.reserve(to, 0, 1000).err(), starved);
    a.queue.send(to, Letter::new(1, MAX_MESSAGE));
    assert!(b.receive(1, &mut a) == [Letter::new(1, MAX_MESSAGE)]);

    a.queue.forget(hoarder);
    assert_eq!(a.fill(to, 64 << 10), (3, Refusal::Full));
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
    assert_eq!(b.queue.send(from, Letter::new(0, 0)).unwrap().1, Fate::Undeliverable);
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
