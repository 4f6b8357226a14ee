//! An origin and a target on one node's loopback rings.

use am_rdma::{AddressSpace, Atomic, Operation, Origin, ShmOutlet, Target, Width, Work};
use config::Settings;
use shm::{Node, PeerId, Receiver};

use crate::support::{Bytes, address_space};

pub struct Loopback {
    origin: Origin<ShmOutlet, Receiver, ()>,
    target: Target<ShmOutlet, Receiver, AddressSpace>,
    _node: Node,
}

impl Loopback {
    pub fn new() -> Self {
        let settings = Settings::default();
        let (node, lanes) = Node::open(&settings, 0).expect("a node opens");
        let (requests, replies) = (lanes.requests, lanes.replies);
        Self {
            origin: Origin::new(&settings, requests.sender.into(), replies.receiver),
            target: Target::new(
                &settings,
                requests.receiver,
                replies.sender.into(),
                address_space(),
            ),
            _node: node,
        }
    }

    pub fn run(&mut self, remote: Bytes, work: Work) {
        self.origin.start(PeerId::OWN, remote.remote(0), work, ());
        loop {
            self.target.progress();
            self.origin.progress();
            if let Some(((), outcome)) = self.origin.take_completion() {
                return outcome.expect("the operation succeeds");
            }
        }
    }
}

pub fn fetch_add(result: Bytes) -> Work {
    let atomic = Atomic { operation: Operation::Add, width: Width::Eight, operand: 1, compare: 0 };
    Work::Atomic(atomic, Some(result.sink()))
}
