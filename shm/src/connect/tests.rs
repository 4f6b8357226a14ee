//! Handshakes with a peer that the test plays by hand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use config::{Counts, Settings};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::Local;
use super::socket::{self, Packet};
use crate::layout::{Home, Inbox, Outbox, Shape, VERSION};
use crate::os::fork::PrivateFd;
use crate::os::region::Region;
use crate::{Address, Ends, Error, Event, Lane, Node, PeerId, Unreachable, Usage};

const LANE: Lane = Lane::new(0);

fn shape() -> Shape {
    Shape::new(Settings::default().ring_slots, 1, 0)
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

/// Greets the node at `address`. Returns the socket, and the inbox that went with the greeting.
fn greet(address: &Address) -> (PrivateFd, Inbox) {
    let (socket, (inbox, inbox_file)) =
        (socket::connect(&address.socket_name()).unwrap(), Inbox::create(shape()).unwrap());
    let settings = Settings { bulk_size: 0, ..Settings::default() };
    let (local, _) = Local::new(Address::new(1, 1).unwrap(), &settings, Arc::default()).unwrap();
    local.greet(&socket, (PeerId(1), address), &inbox_file).unwrap();
    (socket, inbox)
}

/// The node's inbox for us, from its answer to a greeting.
fn outbox(socket: &PrivateFd) -> Outbox {
    nearby(Region::map(&packet(socket).files[1]).unwrap())
}

fn nearby(region: Region) -> Outbox {
    Outbox::new(region, shape(), false).unwrap()
}

/// Has a node send to a listener that has no service thread.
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
    let socket = socket::connect(&node.address().socket_name()).unwrap();
    socket::send(&socket, (VERSION + 1).as_bytes(), &[]).unwrap();
    let answer = packet(&socket);
    assert_eq!((answer.bytes.as_slice(), answer.files.len()), (VERSION.as_bytes(), 0));
}

#[test]
fn a_greeting_without_the_token_gets_nothing() {
    let (node, _lanes) = open();
    let mut guess = *node.address();
    guess.token[0] ^= 1;
    let answer = packet(&greet(&guess).0);
    assert!(answer.bytes.is_empty() && answer.files.is_empty() && !node.has_events());
}

#[test]
fn a_segment_is_not_given_without_the_token() {
    let (node, _lanes) = open();
    let (segment, mut guess) =
        (node.create_segment(crate::User::Transport, 64).unwrap(), *node.address());
    guess.token[0] ^= 1;
    let attach = |owner, timeout| {
        super::segments::attach(owner, (crate::User::Transport, segment.id()), timeout)
    };
    assert!(attach(&guess, Duration::from_millis(50)).is_err());
    assert!(attach(node.address(), Duration::MAX).is_ok());
}

#[test]
fn a_caller_that_says_nothing_holds_nobody_up() {
    let (node, _lanes) = open();
    let _mute = socket::connect(&node.address().socket_name()).unwrap();
    assert_eq!(packet(&greet(node.address()).0).files.len(), 2);
}

#[test]
fn a_peer_that_hangs_up_without_closing_has_died() {
    let (node, _lanes) = open();
    let (socket, _) = greet(node.address());
    outbox(&socket);
    drop(socket);
    assert!(matches!(loss(&node), Error::Died));
}

#[test]
fn a_record_that_points_outside_its_slot_or_pool_is_a_protocol_error() {
    for label in [57 << 16, 100 << 16 | 1 << 8] {
        let (node, lanes) = open();
        let (socket, inbox) = greet(node.address());
        let answer = packet(&socket);
        let [home, outbox] = [0, 1].map(|at| Region::map(&answer.files[at]).unwrap());
        nearby(outbox).producer(LANE, &inbox).commit(label);
        Home::new(home, 1).unwrap().doorbell().notify(LANE, PeerId(1).bell_bit());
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
    let (socket, inbox) = greet(node.address());
    let answer = packet(&socket);
    let [home, outbox] = [0, 1].map(|at| Region::map(&answer.files[at]).unwrap());
    let mut producer = nearby(outbox).producer(LANE, &inbox);
    let receiver = &lanes.receiver;
    producer.commit(0);
    Home::new(home, 1).unwrap().doorbell().notify(LANE, PeerId(1).bell_bit());
    eventually(|| (receiver.poll(|_| Ok(())) == 1).then_some(()));
    assert!(!inbox.watch(LANE).must_notify());

    while !receiver.is_quiet() {
        receiver.poll(|_| Ok(()));
    }
    assert!(inbox.watch(LANE).must_notify());
    producer.commit(0);
    assert_eq!((0..2000).map(|_| receiver.poll(|_| Ok(()))).sum::<usize>(), 1);
}
