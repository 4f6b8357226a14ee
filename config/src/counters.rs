//! The one table of rsamsh's counters. The statistics line, the MPI_T variables and the reference page are
//! made from it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! table {
    ($($variant:ident: $name:literal, $help:literal;)*) => {
        /// An event that rsamsh counts, so that users and tests can see which path carried the data.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $(#[doc = $help] $variant,)*
        }

        impl Counter {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name, without Open MPI's `btl_rsamsh_` prefix.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// The sentence that says what is counted, for MPI_T and the reference page.
            pub fn help(self) -> &'static str {
                [$($help),*][self as usize]
            }
        }
    };
}

table! {
    Sends: "sends", "Messages that this rank sent through the PML, and fragments that it sent for ob1, whose own control messages are included.";
    QueuedSends: "queued_sends", "Sends that had to wait for a connection or for room.";
    Receives: "receives", "Messages and fragments that this rank received.";
    Puts: "puts", "Puts that this rank issued.";
    Gets: "gets", "Gets that this rank issued. A contiguous message that waits for its receive is fetched by one, or by up to three if only some of it lies on huge pages.";
    Atomics: "atomics", "Atomics that this rank issued.";
    SingleCopies: "single_copies", "Chunks that the kernel copied for this rank.";
    SingleCopyRefusals: "single_copy_refusals", "Chunks that the kernel refused to copy.";
    ScifSends: "scif_sends", "Records of any kind that this rank wrote to peers on other SCIF nodes.";
    ScifDmas: "scif_dmas", "Transfers that this rank started on SCIF's DMA engine.";
    Connections: "connections", "Other processes that this rank has been connected to.";
    ServedByThread: "served_by_thread", "Messages, steps, requests and chunks that the service thread or the deputy handled in the rank's place.";
    Yields: "yields", "Times that the waiting rank offered its core to others.";
    Sleeps: "sleeps", "Times that the waiting rank slept.";
    PmlSends: "pml_sends", "Messages that this rank sent through the PML.";
    PmlReceives: "pml_receives", "Messages that reached this rank through the PML.";
    PmlUnexpected: "pml_unexpected", "Messages that reached this rank through the PML before their receive was posted.";
    PmlRendezvous: "pml_rendezvous", "Messages that this rank sent through the PML and that waited for their receive.";
    PmlForwarded: "pml_forwarded", "Receives that the PML held, and then posted in the inner PML for a rank that it does not carry.";
    Windows: "windows", "Windows that this rank made through rsamsh's own osc component.";
    MappedPuts: "mapped_puts", "Puts that this rank did by storing to a mapped window.";
    MappedGets: "mapped_gets", "Gets that this rank did by loading from a mapped window.";
    MappedAtomics: "mapped_atomics", "Atomics that this rank did itself in a mapped window.";
    MappedCopies: "mapped_copies", "Messages, and chunks of long transfers, that this rank copied straight from or to a peer's arena.";
    ArenaBlocks: "arena_blocks", "Blocks that MPI_Alloc_mem took from the arena.";
    Collectives: "collectives", "Collectives that this rank did through rsamsh's own coll component.";
    TwoLevelCollectives: "two_level_collectives", "Collectives that this rank did through rsamsh's coll on a communicator that spans hosts.";
    Wakeups: "wakeups", "Sleeps that a message or a peer ended.";
    Timeouts: "timeouts", "Sleeps that ended because their time was up.";
    MessageCollectives: "message_collectives", "Collectives that rsamsh's coll did for this rank by messages alone, without a team's shared memory.";
    PassedCollectives: "passed_collectives", "Collectives on intracommunicators that rsamsh's coll left to Open MPI's components.";
    MigratorySends: "migratory_sends", "Messages, chunks and steps that this rank wrote into a buffer which it had last read from the same peer.";
    PartitionsSent: "partitions_sent", "Partitions that this rank sent through rsamsh's own part component.";
    PartitionsReceived: "partitions_received", "Partitions, as their senders divide the data, that reached this rank through rsamsh's own part component.";
    EarlySends: "early_sends", "Messages above eager_limit that this rank sent through the PML without waiting for their receives.";
    Collapses: "collapses", "Ranges of 2 MiB of the program's memory that the service thread moved to a huge page.";
    EmulatedPuts: "emulated_puts", "Puts that this rank sent as messages over another BTL.";
    EmulatedGets: "emulated_gets", "Gets that this rank sent as messages over another BTL.";
    EmulatedAtomics: "emulated_atomics", "Atomics that this rank sent as messages over another BTL.";
    EmulationServed: "emulation_served", "Messages of the emulation that this rank served.";
    EmulationPassedOn: "emulation_passed_on", "Operations that the emulation left to rsamsh's own BTL, or to another's put or get.";
}

impl Counter {
    /// The counters that are named after the BTL, in the order of the statistics line.
    pub const OF_BTL: &[Self] = Self::ALL.split_at(Self::EmulatedPuts as usize).0;
    /// The counters of the emulation, which only an Open MPI with rsamsh built in has.
    pub const OF_EMULATION: &[Self] = Self::ALL.split_at(Self::EmulatedPuts as usize).1;
}

/// A value for every counter. Any thread may read them at any time.
pub struct Counts([AtomicU64; Counter::ALL.len()]);

impl Default for Counts {
    fn default() -> Self {
        Self::new()
    }
}

impl Counts {
    /// Counters that all start at zero. It is `const` so that they can be a static.
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    /// Counters for a node whose owner never reads them, as in the library. All such nodes share them.
    pub fn unread() -> &'static Self {
        static UNREAD: Counts = Counts::new();
        &UNREAD
    }

    /// The value of `counter` that users see.
    pub fn get(&self, counter: Counter) -> u64 {
        let own = |counter: Counter| self.0[counter as usize].load(Relaxed);
        // Some totals are kept in several words, one for each lock under which they are raised, so that raising needs
        // no atomic instruction.
        own(counter)
            + match counter {
                Counter::Sends => own(Counter::PmlSends),
                Counter::Receives => own(Counter::PmlReceives),
                Counter::Puts => own(Counter::MappedPuts),
                Counter::Gets => own(Counter::MappedGets),
                Counter::Atomics => own(Counter::MappedAtomics),
                _ => 0,
            }
    }

    /// Adds with an atomic instruction, for a counter that several threads may be raising.
    #[inline]
    pub fn add(&self, counter: Counter, count: u64) {
        self.0[counter as usize].fetch_add(count, Relaxed);
    }

    /// Adds 1, with an atomic instruction only if the program `has_threads`, since that instruction would slow a small
    /// call down.
    #[inline(always)]
    pub fn raise(&self, counter: Counter, has_threads: bool) {
        if has_threads { self.add(counter, 1) } else { self.raise_alone(counter) }
    }

    /// Adds with a plain load and store. The caller must hold a lock that keeps others from raising this counter, or a
    /// count may be lost.
    #[inline(always)]
    pub fn add_alone(&self, counter: Counter, count: u64) {
        let word = &self.0[counter as usize];
        word.store(word.load(Relaxed).wrapping_add(count), Relaxed);
    }

    /// Adds 1, on the terms of [`Self::add_alone`].
    #[inline(always)]
    pub fn raise_alone(&self, counter: Counter) {
        self.add_alone(counter, 1);
    }
}
