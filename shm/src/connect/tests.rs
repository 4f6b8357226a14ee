//! Tests of the handshake, in which the test plays the peer step by step over raw sockets.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use config::{Counts, Settings};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::Local;
use super::service::silent_callers::MOST_SILENT;
use crate::layout::{Home, Inbox, Outbox, Shape};
use crate::os::fork::PrivateFd;
use crate::os::region::Region;
use crate::os::socket::{self, Packet};
use crate::version::VERSION;
use crate::{Address, Ends, Error, Event, Lane, Node, PeerId, Unreachable, Usage};

const LANE: Lane = Lane::new(0);

fn shape() -> Shape {
    Shape::nearby(Settings::default().ring_slots, 1)
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match attempt() {
            Some(value) => return value,
            None => assert!(Instant::now() < deadline, "it never happened"),
        }
        std::thread::yield_now();
    }
}

fn loss(node: &Node) -> Error {
    match eventually(|| node.take_events().pop()) {
        Event::Lost(_, error) => error,
        other => panic!("{other:?}"),
    }
}

fn packet(socket: &PrivateFd) -> Packet {
    eventually(|| match socket::receive(socket) {
        Err(Errno::AGAIN | Errno::CONNRESET) => None,
        other => Some(other.unwrap()),
    })
}

fn open_with(settings: &Settings) -> (Node, Ends) {
    let node = Node::open(settings, 1, 0, Counts::unread()).unwrap();
    let ends = node.open_lane(Usage::two_way(LANE, settings.bulk_quota));
    (node, ends)
}

fn open() -> (Node, Ends) {
    open_with(&Settings::default())
}

/// A peer that the test plays, with no service thread.
struct Caller {
    socket: PrivateFd,
    inbox: Inbox,
    /// The peer's datagram socket. The node takes the peer for alive while this is open.
    nudges: PrivateFd,
}

fn call(address: &Address) -> PrivateFd {
    eventually(|| socket::connect(&address.socket_name()).ok())
}

/// Connects to the node at `address` as a new peer, and sends a valid greeting.
fn greet(address: &Address) -> Caller {
    greet_over(call(address), address)
}

fn greet_over(socket: PrivateFd, address: &Address) -> Caller {
    let (inbox, inbox_file) = Inbox::create(shape()).unwrap();
    let settings = Settings { bulk_size: 0, ..Settings::default() };
    let (orders, _) = crate::orders::Orders::new().unwrap();
    let local =
        Local::new(Address::new(1, 1).unwrap(), &settings, Arc::default(), &orders).unwrap();
    let nudges = socket::bind_datagram(&local.address.socket_name()).unwrap();
    local.greet(&socket, PeerId(1), address, &inbox, &inbox_file).unwrap();
    Caller { socket, inbox, nudges }
}

impl Caller {
    /// Receives the node's greeting, and maps the node's home and its inbox for this peer.
    fn answer(&self) -> (Home, Outbox) {
        let answer = packet(&self.socket);
        let outbox = Region::map(&answer.files[1]).unwrap();
        let (home, _) =
            Home::map(&answer.files[0], 1, Settings::default().ring_slots).unwrap().unwrap();
        (home, Outbox::new(outbox, shape(), 0, false).unwrap())
    }
}

/// Opens a node, and has it start a handshake with a listening socket that no service thread serves.
fn contact(settings: &Settings) -> (Node, PrivateFd) {
    let (address, (node, mut lanes)) = (Address::new(1, 1).unwrap(), open_with(settings));
    let listener = socket::listen(&address.socket_name()).unwrap();
    assert!(lanes.sender.link(node.add_peer(&address).unwrap()).is_err());
    (node, listener)
}

#[test]
fn a_silent_peer_times_out() {
    let connect_timeout = Duration::from_millis(100);
    let (node, _listener) = contact(&Settings { connect_timeout, ..Settings::default() });
    assert!(matches!(loss(&node), Error::TimedOut(after) if after == connect_timeout));
}

#[test]
fn a_peer_that_answers_with_another_version_is_refused() {
    let (node, listener) = contact(&Settings::default());
    let socket = eventually(|| socket::accept(&listener).ok());
    socket::send(&socket, (VERSION + 1).as_bytes(), &[]).unwrap();
    assert!(matches!(loss(&node), Error::Unreachable(Unreachable::Version(v)) if v == VERSION + 1));
}

#[test]
fn a_greeting_of_another_version_is_told_ours_and_gets_no_memory() {
    let (node, _lanes) = open();
    let socket = call(node.address());
    socket::send(&socket, (VERSION + 1).as_bytes(), &[]).unwrap();
    let answer = packet(&socket);
    assert_eq!((answer.bytes.as_slice(), answer.files.len()), (VERSION.as_bytes(), 0));
}

#[test]
fn a_greeting_without_the_token_gets_nothing() {
    let (node, _lanes) = open();
    let mut guess = *node.address();
    guess.token[0] ^= 1;
    let answer = packet(&greet(&guess).socket);
    assert!(answer.bytes.is_empty() && answer.files.is_empty() && !node.has_events());
}

#[test]
fn a_segment_is_not_given_without_the_token() {
    let (node, _lanes) = open();
    let (segment, mut guess) =
        (node.create_segment(crate::User::Transport, 64).unwrap(), *node.address());
    guess.token[0] ^= 1;
    let attach = |owner: &crate::Address, timeout| {
        crate::segments::Fetch::new(*owner, crate::User::Transport, segment.id()).finish(timeout)
    };
    assert!(attach(&guess, Duration::from_millis(50)).is_err());
    assert!(attach(node.address(), Duration::MAX).is_ok());
}

#[test]
fn a_caller_that_says_nothing_holds_nobody_up() {
    let (node, _lanes) = open();
    let _mute = call(node.address());
    assert_eq!(packet(&greet(node.address()).socket).files.len(), 2);
}

/// Each new caller makes the node drop the oldest one, which sends at about that moment. The send must either fail or
/// be answered, and never be lost.
#[test]
fn a_caller_that_speaks_as_it_is_dropped_is_refused_or_answered() {
    let (node, _lanes) = open();
    let mut silent = VecDeque::new();
    for round in 0..3000 {
        while silent.len() <= MOST_SILENT {
            silent.push_back(call(node.address()));
        }
        let (oldest, began) = (silent.pop_front().unwrap(), Instant::now());
        while began.elapsed() < Duration::from_nanos(round % 1000 * 100) {}
        match socket::send(&oldest, (VERSION + 1).as_bytes(), &[]) {
            Ok(()) => assert_eq!(packet(&oldest).bytes, VERSION.as_bytes(), "in round {round}"),
            Err(error) => assert_eq!(error, Errno::PIPE),
        }
    }
}

/// The oldest caller greets in the same round of the service loop in which one caller too many is accepted, either
/// before that round's events are collected or after.
#[test]
fn a_caller_that_greets_just_before_it_would_be_dropped_is_linked() {
    for steps_before_greeting in [0, 2] {
        let (node, _lanes) = open();
        // The hook sends twice in each round of the service loop, so an odd number of steps holds the thread inside it.
        let (stops, steps) = mpsc::sync_channel(0);
        let step = |count| assert_eq!(steps.iter().take(count).count(), count);
        node.on_nudge(move || stops.send(()).and(stops.send(())).is_ok());
        node.link(PeerId::OWN).unwrap().home().unwrap().replace_nudged(true);
        let oldest = call(node.address());
        step(1);
        let mut others = Vec::new();
        for _ in 1..MOST_SILENT {
            others.push(call(node.address()));
            step(2);
        }
        step(2);
        others.push(call(node.address()));
        step(steps_before_greeting);
        let caller = greet_over(oldest, node.address());
        step(20);
        drop(steps);

        caller.answer();
        // More than `MOST_KEPT` connections are open, so the node hangs up as soon as it has made the link.
        assert!(packet(&caller.socket).bytes.is_empty());
        assert!(caller.inbox.is_linked() && !node.has_events());
    }
}

#[test]
fn a_peer_that_hangs_up_halfway_through_the_handshake_has_died() {
    let (node, _lanes) = open();
    let caller = greet(node.address());
    caller.answer();
    drop(caller.socket);
    assert!(matches!(loss(&node), Error::Died));
}

#[test]
fn a_linked_peer_without_a_heartbeat_has_died_only_once_its_socket_has_gone() {
    let (node, _lanes) = open();
    let caller = greet(node.address());
    let (home, outbox) = caller.answer();
    outbox.mark_linked();
    drop(caller.socket);
    let beats = home.beats();
    eventually(|| (home.beats() > beats + 4).then_some(()));
    assert!(!node.has_events());
    drop(caller.nudges);
    assert!(matches!(loss(&node), Error::Died));
}

#[test]
fn a_record_that_points_outside_its_slot_or_pool_is_a_protocol_error() {
    for label in [57 << 16, 100 << 16 | 1 << 8, 65 << 16 | 8 << 8] {
        let (node, lanes) = open();
        let caller = greet(node.address());
        let (home, outbox) = caller.answer();
        caller.inbox.producer(LANE, &outbox).commit(label);
        home.doorbell().notify(LANE, PeerId(1).bell_bit());
        eventually(|| {
            lanes.receiver.poll(|_| panic!("it was delivered"));
            node.has_events().then_some(())
        });
        assert!(matches!(loss(&node), Error::Protocol(_)));
    }
}

#[test]
fn a_record_that_was_not_announced_is_still_found() {
    let (node, lanes) = open();
    let caller = greet(node.address());
    let ((home, outbox), inbox) = (caller.answer(), &caller.inbox);
    let mut producer = inbox.producer(LANE, &outbox);
    let receiver = &lanes.receiver;
    producer.commit(0);
    home.doorbell().notify(LANE, PeerId(1).bell_bit());
    eventually(|| (receiver.poll(|_| Ok(())) == 1).then_some(()));
    assert!(!inbox.watch(LANE).must_notify());

    while !receiver.is_quiet() {
        receiver.poll(|_| Ok(()));
    }
    assert!(inbox.watch(LANE).must_notify());
    producer.commit(0);
    assert_eq!((0..2000).map(|_| receiver.poll(|_| Ok(()))).sum::<usize>(), 1);
}
