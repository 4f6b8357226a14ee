//! Allocates send descriptors and their buffers, and keeps spent descriptors for reuse.

use opal::btl::descriptor::{Descriptor, Flags, Spare};
use opal::btl::endpoint::BtlEndpoint;
use policy::tuning;
use shm::{INLINE, Queue, Refusal};

/// Open MPI's request for a descriptor of `len` bytes, of which the first `head` are a header.
#[derive(Clone, Copy)]
pub struct DescriptorParams {
    pub to: BtlEndpoint,
    pub head: usize,
    pub len: usize,
    pub flags: Flags,
    /// Whether this is a piece of a long message other than the first. Only such a piece may be refused while the peer
    /// is behind: it has no sequence number, and ob1 retries it. ob1 reorders or loses any other fragment that gets no
    /// descriptor.
    pub is_later_piece: bool,
}

#[derive(Default)]
pub struct Descriptors {
    spares: Vec<Spare>,
}

impl Descriptors {
    /// Returns a descriptor whose bytes are in a bulk buffer if possible, which saves a copy, and else in private
    /// memory. Returns `None` only for a later piece, when the peer is behind.
    pub fn take(
        &mut self,
        queue: &mut Queue<Descriptor>,
        params: DescriptorParams,
    ) -> Option<Descriptor> {
        let DescriptorParams { to, head, len, flags, is_later_piece } = params;
        // A message of up to `INLINE` bytes travels in its slot. A descriptor that Open MPI owns may be written again
        // after it is sent, so it cannot share memory with the receiver.
        let buffer = match (len > INLINE && flags.is_ours())
            .then(|| queue.reserve_buffer(to.peer(), head, len))
        {
            Some(Err(Refusal::Full)) if is_later_piece => return None,
            reserved => reserved.and_then(Result::ok),
        };
        let spare = self.spares.pop().unwrap_or_else(|| Spare::new(queue.sender().pool().clone()));
        Some(spare.ready(to, flags, buffer, len))
    }

    /// Gives a spent descriptor's unsent bulk buffer back, and keeps the descriptor unless there are enough spares.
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
