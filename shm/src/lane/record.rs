//! What a ring slot's label says.

/// A message, or one part of it.
#[derive(Clone, Copy)]
pub struct Record {
    pub tag: u8,
    pub len: usize,
    /// The slot holds not the bytes but their offset in the sender's pool, as a `u64`.
    pub bulk: bool,
    /// The next record continues this message.
    pub more: bool,
}

const BULK: u64 = 1 << 8;
const MORE: u64 = 1 << 9;
const LEN_SHIFT: u32 = 16;

impl Record {
    #[inline(always)]
    pub fn label(self) -> u64 {
        let flags = u64::from(self.bulk) * BULK + u64::from(self.more) * MORE;
        (self.len as u64) << LEN_SHIFT | flags | u64::from(self.tag)
    }

    #[inline(always)]
    pub fn from_label(label: u64) -> Self {
        let len = (label >> LEN_SHIFT) as usize;
        Self { tag: label as u8, len, bulk: label & BULK != 0, more: label & MORE != 0 }
    }
}
