//! Handing a lane's messages to the handlers of their tags.

use std::ops::RangeInclusive;

use shm::{Message, Receiver};

use crate::gate::{ReentrantGate, Threading};

/// Returns false if the message makes no sense. It may call progress, which then delivers the next ones.
type Handler = fn(Message<'_>) -> bool;

/// The reading end of a lane. One thread at a time delivers, which keeps the messages in order.
pub struct Dispatcher {
    receiver: ReentrantGate<Receiver>,
    handlers: Box<[Option<Handler>; 1 << u8::BITS]>,
}

impl Dispatcher {
    /// One with no handlers.
    pub fn new(threading: Threading, receiver: Receiver) -> Self {
        Self { receiver: ReentrantGate::new(threading, receiver), handlers: Box::new([None; _]) }
    }

    /// Has `handler` take these tags, which must be free. A peer that sends a free one is given up.
    pub fn register(&mut self, tags: RangeInclusive<u8>, handler: Handler) {
        for tag in tags {
            assert!(
                self.handlers[usize::from(tag)].replace(handler).is_none(),
                "a tag has one handler"
            );
        }
    }

    /// Delivers what has come, unless another thread is doing so. Returns zero only if nothing happened.
    #[inline(always)]
    pub fn poll(&self) -> usize {
        let events = self.receiver.try_with(
            #[inline(always)]
            |receiver| {
                receiver.poll(
                    #[inline(always)]
                    |message| match self.handlers[usize::from(message.tag)] {
                        Some(handler) if handler(message) => Ok(()),
                        _ => Err("a message that nothing in Open MPI handles"),
                    },
                )
            },
        );
        events.unwrap_or(0)
    }

    /// Whether the next message will end a sleep.
    pub fn is_quiet(&self) -> bool {
        self.receiver.try_with(Receiver::is_quiet).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, OnceLock};

    use config::{Counts, Settings};
    use shm::{Error, Event, Lane, Node, PeerId, Usage, lock};

    use super::*;

    #[test]
    fn tags_reach_their_handlers_which_may_poll_again_and_a_free_one_is_an_error() {
        static DISPATCHER: OnceLock<Dispatcher> = OnceLock::new();
        static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let node = Node::open(&Settings::default(), 1, 0, Counts::unread()).unwrap();
        let mut ends = node.open_lane(Usage::two_way(Lane::new(0), 0));
        let mut dispatcher = Dispatcher::new(Threading::multiple(), ends.receiver);
        dispatcher.register(1..=2, |message| {
            lock(&LOG).push(format!("plain {}", message.tag));
            true
        });
        dispatcher.register(7..=7, |_| {
            let dispatcher = DISPATCHER.get().unwrap();
            let by_another =
                std::thread::scope(|scope| scope.spawn(|| dispatcher.poll()).join().unwrap());
            let nested = dispatcher.poll();
            lock(&LOG).push(format!("{by_another} by another thread, {nested} nested"));
            true
        });
        let dispatcher = DISPATCHER.get_or_init(|| dispatcher);
        let mut send = |tag| ends.sender.reserve(PeerId::OWN, 0, 0).unwrap().commit(tag);
        [7, 2].into_iter().for_each(&mut send);
        dispatcher.poll();
        [1, 3, 1].into_iter().for_each(send);
        (0..3).for_each(|_| _ = dispatcher.poll());
        assert_eq!(*lock(&LOG), ["plain 2", "0 by another thread, 1 nested", "plain 1"]);
        assert!(matches!(node.take_events()[..], [Event::Lost(PeerId::OWN, Error::Protocol(_))]));
    }
}
