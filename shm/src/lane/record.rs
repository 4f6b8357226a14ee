//! The format of a record, which is what one ring slot holds. Its tag, form and length are packed into the 48-bit label
//! of the slot's header.

/// A set of the flags below. With no flag set, the slot holds a whole message.
pub type Form = u8;

/// The bytes lie in a bulk buffer, and the slot holds their offset in the sender's pool as a `u64`.
pub const BULK: Form = 1;
/// The bytes are part of a message that was split for lack of a large enough buffer. More parts follow.
pub const PART: Form = 2;
/// The bytes are the last part of a split message, so the receiver can deliver the message.
pub const LAST_PART: Form = 4;
/// The record carries no message, but moves the stream to another ring. A `len` of `n + 1` names ring `n` of the
/// sender's ring pool, and 0 names the pair's short ring.
pub const HAND_OVER: Form = 8;
/// The bytes lie in a migratory buffer, and the slot holds their position as a `u64`. The receiver keeps the buffer.
pub const MIGRATORY: Form = 16;
/// The bytes fill this slot and as many of the next as they need. Those are records too, but their labels mean nothing.
pub const SPREAD: Form = 32;

/// A slot's label, unpacked. `len` counts the message's bytes, whether they lie in the slot or in a bulk buffer.
#[derive(Clone, Copy)]
pub struct Record {
    pub tag: u8,
    pub form: Form,
    pub len: usize,
}

impl Record {
    pub fn label(self) -> u64 {
        (self.len as u64) << 16 | u64::from(self.form) << 8 | u64::from(self.tag)
    }

    pub fn from_label(label: u64) -> Self {
        Self { tag: label as u8, form: (label >> 8) as Form, len: (label >> 16) as usize }
    }
}
