//! Where descriptors get their memory, and where they go once they are spent.

use opal::btl::descriptor::{Descriptor, Flags, Spare};
use opal::btl::endpoint::BtlEndpoint;
use policy::tuning;
use shm::{INLINE, Queue, Refusal};

/// What Open MPI asks a descriptor for: `len` bytes, of which the first `head` are a header.
#[derive(Clone, Copy)]
pub struct DescriptorParams {
    pub to: BtlEndpoint,
    pub head: usize,
    pub len: usize,
    pub flags: Flags,
    /// It is a later piece of a large message. That has no sequence number and is retried, so it can be
    /// refused while the peer is behind. ob1 reorders or forgets anything else that it gets no descriptor for.
    pub is_later_piece: bool,
}

#[derive(Default)]
pub struct Descriptors {
    spares: Vec<Spare>,
}

impl Descriptors {
    pub fn take(
        &mut self,
        queue: &mut Queue<Descriptor>,
        params: DescriptorParams,
    ) -> Option<Descriptor> {
        let DescriptorParams { to, head, len, flags, is_later_piece } = params;
        // A bulk buffer is of no use for what fits a slot, or if the descriptor's owner may write it again.
        let buffer = match (len > INLINE && flags.is_ours())
            .then(|| queue.reserve_buffer(to.peer(), head, len))
        {
            Some(Err(Refusal::Full)) if is_later_piece => return None,
            reserved => reserved.and_then(Result::ok),
        };
        let spare = self.spares.pop().unwrap_or_else(|| Spare::new(queue.sender().pool().clone()));
        Some(spare.ready(to, flags, buffer, len))
    }

    pub fn put(&mut self, queue: &mut Queue<Descriptor>, descriptor: Descriptor) {
        let (peer, (mut spare, buffer)) = (descriptor.peer(), descriptor.into_spare());
        if let Some(buffer) = buffer {
            queue.give_back(peer, buffer);
        }
        if self.spares.len() >= tuning::SPARE_LARGE_DESCRIPTORS {
            spare.shrink();
        }
        if self.spares.len() < tuning::SPARE_DESCRIPTORS {
            self.spares.push(spare);
        }
    }
}
