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
    /// These bytes are no message, but will be part of the next one.
    pub preview: bool,
}

const BULK: u64 = 1 << 8;
const MORE: u64 = 1 << 9;
const PREVIEW: u64 = 1 << 10;
const LEN_SHIFT: u32 = 16;

impl Record {
    pub fn preview(len: usize) -> Self {
        Self { tag: 0, len, bulk: true, more: false, preview: true }
    }

    #[inline(always)]
    pub fn label(self) -> u64 {
        let flags = u64::from(self.bulk) * BULK + u64::from(self.more) * MORE + u64::from(self.preview) * PREVIEW;
        (self.len as u64) << LEN_SHIFT | flags | u64::from(self.tag)
    }

    #[inline(always)]
    pub fn from_label(label: u64) -> Self {
        let [bulk, more, preview] = [BULK, MORE, PREVIEW].map(|flag| label & flag != 0);
        Self { tag: label as u8, len: (label >> LEN_SHIFT) as usize, bulk, more, preview }
    }
}
