//! Hands out the serials of the RTSs that may be cancelled, each with a word of this process's RTS table.

use shm::RtsTable;

use crate::wire::Serial;

/// The allocator of the words in this process's [`RtsTable`].
pub struct Serials {
    pub rts_table: RtsTable,
    last: Serial,
    /// The index of the first word that has never been used. Freed words are reused first, so that the pages beyond
    /// this one take no memory.
    unused: usize,
    free: Vec<usize>,
}

impl Serials {
    pub fn new(rts_table: RtsTable) -> Self {
        Self { rts_table, last: Serial::NONE, unused: 0, free: Vec::new() }
    }

    /// Whether a word is free for the next serial.
    pub fn has_word(&self) -> bool {
        !self.free.is_empty() || self.unused < RtsTable::LEN
    }

    /// A new serial, which has a word unless all are in use.
    pub fn take(&mut self) -> Serial {
        if self.free.is_empty() && self.has_word() {
            self.free.push(self.unused);
            self.unused += 1;
        }
        self.last = self.last.next(self.free.pop());
        self.last
    }

    /// Frees the word of `serial`, whose RTS has been matched or cancelled, or was never sent.
    pub fn give_back(&mut self, serial: Serial) {
        self.free.extend(serial.word());
    }
}
