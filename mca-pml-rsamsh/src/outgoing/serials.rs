//! The serials of RTSs that may be cancelled.

use shm::RtsTable;

use crate::wire::Serial;

/// Hands out the words of this process's table.
pub struct Serials {
    pub rts_table: RtsTable,
    last: Serial,
    /// The words from here on have never been used, and so take no memory.
    unused: usize,
    free: Vec<usize>,
}

impl Serials {
    pub fn new(rts_table: RtsTable) -> Self {
        Self { rts_table, last: Serial::NONE, unused: 0, free: Vec::new() }
    }

    /// Whether the next serial will have a word.
    pub fn has_word(&self) -> bool {
        !self.free.is_empty() || self.unused < RtsTable::LEN
    }

    pub fn take(&mut self) -> Serial {
        if self.free.is_empty() && self.has_word() {
            self.free.push(self.unused);
            self.unused += 1;
        }
        self.last = self.last.next(self.free.pop());
        self.last
    }

    /// For one whose offer has been settled, or never went.
    pub fn give_back(&mut self, serial: Serial) {
        self.free.extend(serial.word());
    }
}
