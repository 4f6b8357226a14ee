//! Tests the opening of endpoints, and how a context copes with a program's channel that misbehaves.

use std::io;
use std::time::Duration;

use am_rdma::{
    AddressVector, Arrival, Channel, Completion, Context, Endpoint, Error, InProcess, Operation,
};

/// An in-process channel with a given largest message, and a function that alters each message before it is sent.
struct Tampering(InProcess, usize, fn(&mut Vec<u8>));

impl Channel for Tampering {
    fn address(&self) -> Vec<u8> {
        self.0.address()
    }

    fn largest_message(&self) -> usize {
        self.1
    }

    fn connect(&mut self, address: &[u8]) -> io::Result<u64> {
        self.0.connect(address)
    }

    fn send(&mut self, link: u64, message: &[u8]) -> io::Result<()> {
        let mut message = message.to_vec();
        self.2(&mut message);
        self.0.send(link, &message)
    }

    fn receive(&mut self) -> Option<Arrival> {
        self.0.receive()
    }
}

fn open(vector: &AddressVector, tamper: fn(&mut Vec<u8>)) -> (Endpoint, Context) {
    let opened =
        Endpoint::builder(vector).open_over(|| Ok(Tampering(InProcess::new(), 1024, tamper)));
    opened.map(|(endpoint, mut contexts)| (endpoint, contexts.remove(0))).unwrap()
}

/// Runs a query whose target's messages are altered by `tamper`, and returns its completion.
fn query(tamper: fn(&mut Vec<u8>)) -> Completion {
    let vector = AddressVector::table();
    let ((_, mut origin), (endpoint, mut target)) = (open(&vector, |_| {}), open(&vector, tamper));
    origin.post(vector.insert(endpoint.address()).unwrap(), &Operation::query()).unwrap();
    let mut attempts = (0..100).flat_map(|_| (target.progress(), origin.wait(Duration::ZERO)).1);
    attempts.next().unwrap()
}

/// The offset of the context list in the reply to a greeting: one byte for the kind, and 16 for the header.
const CONTEXT_LIST: usize = 17;

#[test]
fn an_answer_of_another_version_or_endpoint_is_refused_by_name() {
    let failure = |error| Completion::Failed { tag: 0, error };
    assert_eq!(query(|_| {}), Completion::Contexts { tag: 0, count: 1 });
    assert_eq!(query(|reply| reply[CONTEXT_LIST] = 7), failure(Error::Version(7)));
    let unreachable = |why: &str| failure(Error::Unreachable(why.into()));
    assert_eq!(
        query(|reply| reply[CONTEXT_LIST + 4] ^= 1),
        unreachable("another endpoint answers at its address")
    );
    assert_eq!(query(|reply| _ = reply.pop()), unreachable("its answer is damaged"));
}

#[test]
fn a_peer_that_sends_nonsense_is_given_up() {
    let gone = |why: &str| Completion::Failed { tag: 0, error: Error::Gone(why.into()) };
    assert_eq!(query(|reply| reply.truncate(5)), gone("it sent a malformed one-sided reply"));
    assert_eq!(query(|reply| reply[0] = 0x3f), gone("it sent a malformed one-sided request"));
    assert_eq!(query(Vec::clear), gone("it sent an empty message"));
}

#[test]
fn a_bad_setting_is_told_with_what_is_allowed() {
    let builder = || Endpoint::builder(&AddressVector::table());
    let narrow = |largest| move || Ok(Tampering(InProcess::new(), largest, |_| {}));
    for (error, complaint) in [
        (
            builder().set("chunk_size", "1m").err(),
            "chunk_size is \"1m\", but must be a size from 256 to 64k",
        ),
        (
            builder().set("eager_limit", "1k").err(),
            "there is no setting \"eager_limit\"; there are bulk_quota,",
        ),
        (builder().contexts(0).open().err(), "1 to 256 contexts"),
        (builder().queue_size(0).open().err(), "a queue size above 0"),
        (builder().open_over(narrow(100)).err(), "must take messages of 1024 bytes"),
        (builder().contexts(200).open_over(narrow(1024)).err(), "that many contexts"),
        (
            builder().open_over(|| Err::<InProcess, _>(io::Error::other("no cable"))).err(),
            "no cable",
        ),
    ] {
        assert!(
            error.as_ref().is_some_and(|error| error.to_string().contains(complaint)),
            "{error:?}"
        );
    }
}
