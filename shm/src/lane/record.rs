//! What a ring slot's label says: a tag, a form and a length.

/// A set of the flags below. With none, the slot holds a whole message.
pub type Form = u8;

/// The slot holds not the bytes but their offset in the sender's pool, as a `u64`.
pub const BULK: Form = 1;
/// The bytes are part of a message, and more follow.
pub const PART: Form = 2;
/// The bytes are the last part of a message.
pub const LAST_PART: Form = 4;
/// There is no message. The stream goes on in the sender's pooled ring whose number, from 1, stands for the length,
/// or else in the ring where it began.
pub const HAND_OVER: Form = 8;

#[derive(Clone, Copy)]
pub struct Record {
    pub tag: u8,
    pub form: Form,
    pub len: usize,
}

impl Record {
    #[inline(always)]
    pub fn label(self) -> u64 {
        (self.len as u64) << 16 | u64::from(self.form) << 8 | u64::from(self.tag)
    }

    #[inline(always)]
    pub fn from_label(label: u64) -> Self {
        Self { tag: label as u8, form: (label >> 8) as Form, len: (label >> 16) as usize }
    }
}
