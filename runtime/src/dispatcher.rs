//! Delivers a lane's messages to a handler that may itself run progress, as Open MPI's BTL callbacks do.

use shm::{Message, PollSet, Receiver};

use crate::lock::{ReentrantLock, Threading};

/// The reading end of a lane. One thread at a time delivers, which keeps the messages in order.
pub struct Dispatcher(ReentrantLock<Receiver>);

impl Dispatcher {
    /// Wraps the reading end of a lane in a lock that its holder may take again.
    pub fn new(threading: Threading, receiver: Receiver) -> Self {
        Self(ReentrantLock::new(threading, receiver))
    }

    /// Passes each message that has arrived to `handle`, unless another thread is doing so, and returns 0 only if
    /// nothing happened. `handle` may call progress, which then delivers the next messages. It returns false for a tag
    /// that nobody has registered, and the sender is then given up.
    #[inline(always)]
    pub fn poll(&self, handle: impl Fn(Message<'_>) -> bool) -> usize {
        let events = self.0.try_with(
            #[inline(always)]
            |receiver| {
                receiver.poll(
                    #[inline(always)]
                    |message| {
                        handle(message)
                            .then_some(())
                            .ok_or("a message that nothing in Open MPI handles")
                    },
                )
            },
        );
        events.unwrap_or(0)
    }

    /// Calls [`Receiver::prepare_to_sleep`]. It returns false while another thread delivers, since the rank is then not
    /// idle.
    pub fn prepare_to_sleep(&self) -> bool {
        self.0.try_with(Receiver::prepare_to_sleep).unwrap_or(false)
    }

    /// Calls [`Receiver::visit_all`], unless another thread delivers.
    pub fn visit_all(&self) {
        self.0.try_with(Receiver::visit_all);
    }

    /// Calls [`Receiver::add_to`]. It returns false while another thread delivers, since the rank is then not idle.
    pub fn add_to(&self, set: &mut PollSet) -> bool {
        self.0.try_with(|receiver| receiver.add_to(set)).unwrap_or(false)
    }

    /// Calls [`Receiver::is_unused`]. It returns false while another thread delivers, since the lane is then in use.
    pub fn is_unused(&self) -> bool {
        self.0.try_with(Receiver::is_unused).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use config::{Counts, Settings};
    use shm::{Error, Event, Lane, Node, PeerId, Usage, lock};

    use super::*;

    fn poll(dispatcher: &Dispatcher, log: &Mutex<Vec<String>>) -> usize {
        dispatcher.poll(|message| {
            let entry = match message.tag {
                1 | 2 => format!("plain {}", message.tag),
                7 => {
                    let by_another = std::thread::scope(|scope| {
                        scope.spawn(|| poll(dispatcher, log)).join().unwrap()
                    });
                    format!("{by_another} by another thread, {} nested", poll(dispatcher, log))
                }
                _ => return false,
            };
            lock(log).push(entry);
            true
        })
    }

    #[test]
    fn a_handler_may_poll_again_and_a_free_tag_is_an_error() {
        let node = Node::open(&Settings::default(), 1, 0, Counts::unread()).unwrap();
        let mut ends = node.open_lane(Usage::two_way(Lane::new(0), 0));
        let (dispatcher, log) =
            (Dispatcher::new(Threading::multiple(), ends.receiver), Mutex::default());
        let mut send = |tag| ends.sender.reserve(PeerId::OWN, 0, 0).unwrap().commit(tag);
        [7, 2].into_iter().for_each(&mut send);
        poll(&dispatcher, &log);
        [1, 3, 1].into_iter().for_each(send);
        (0..3).for_each(|_| _ = poll(&dispatcher, &log));
        assert_eq!(*lock(&log), ["plain 2", "0 by another thread, 1 nested", "plain 1"]);
        assert!(matches!(node.take_events()[..], [Event::Lost(PeerId::OWN, Error::Protocol(_))]));
    }
}
