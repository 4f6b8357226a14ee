//! The one table of rsamsh's tunables. MCA parameters and the reference page are made from it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::value::{
    Count, FileName, Kind, Mode, OnDeadlock, Output, PowerOfTwo, Reaction, SingleCopy, Size,
    Switch, Time, Transport, Transports,
};

/// The most bytes that one message can carry, headers aside.
pub const MAX_PAYLOAD: usize = 64 * KIB;

/// What comes before the name of a parameter or a counter in Open MPI.
pub const PREFIX: &str = "btl_rsamsh_";

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// One parameter: a row of the table below.
pub struct Parameter {
    /// The name, without Open MPI's `btl_rsamsh_` prefix.
    pub name: &'static str,
    /// The default, as a user would write it.
    pub default: &'static str,
    /// What the parameter does.
    pub help: &'static str,
    /// Says in words which values are allowed.
    pub allowed: fn() -> String,
    assign: fn(&mut Settings, &str) -> Option<()>,
}

impl Parameter {
    /// The parameter with this name, which has no `btl_rsamsh_` prefix.
    pub fn named(name: &str) -> Option<&'static Self> {
        PARAMETERS.iter().find(|parameter| parameter.name == name)
    }

    /// Parses `text` into this parameter's field of `settings`.
    pub fn set(&self, settings: &mut Settings, text: &str) -> Result<(), BadValue> {
        (self.assign)(settings, text).ok_or_else(|| BadValue {
            name: self.name,
            text: text.to_owned(),
            allowed: (self.allowed)(),
        })
    }
}

/// A value that its parameter does not allow.
#[derive(Debug)]
pub struct BadValue {
    name: &'static str,
    text: String,
    allowed: String,
}

impl fmt::Display for BadValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {:?}, but must be {}", self.name, self.text, self.allowed)
    }
}

impl std::error::Error for BadValue {}

macro_rules! table {
    ($($name:ident: $type:ty = $default:literal, $kind:expr, $help:literal;)*) => {
        /// A value for every parameter.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(#[doc = $help] pub $name: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $kind.read($default).expect("a parameter's default is outside its own range"),)* }
            }
        }

        /// Every parameter, in the order of the reference page.
        pub const PARAMETERS: &[Parameter] = &[$(Parameter {
            name: stringify!($name),
            default: $default,
            help: $help,
            allowed: || $kind.allowed(),
            assign: |settings, text| $kind.read(text).map(|value| settings.$name = value),
        },)*];
    };
}

table! {
    stats: bool = "0", Switch,
        "Print one line of counters per rank on standard error at finalize.";
    profile: Option<PathBuf> = "0", Output("rsamsh-profile.json"),
        "Count and time each rank's MPI calls. At finalize, print a short table on standard error, and write all \
         figures as JSON to this file, or with 1 to rsamsh-profile.json.";
    deadlock: OnDeadlock = "report", Reaction,
        "What a job on one host does when all its ranks wait for each other: print once who waits for whom \
         (report), print that and end (abort), or nothing (off).";
    deadlock_after: Duration = "10s", Time(Duration::from_secs(1)..=DAY),
        "How long all ranks must have waited, with nothing moving, before that counts as a deadlock.";
    single_copy: SingleCopy = "auto", Mode,
        "Which kernel calls may copy large transfers straight between ranks: both where they pay \
         (auto), only process_vm_readv (get), only process_vm_writev (put), or none (off). Where \
         the kernel refuses, that peer falls back to messages.";
    single_copy_min: usize = "32k", Size(KIB..=1024 * GIB),
        "The smallest transfer that the kernel may copy.";
    overlap_max: usize = "1024g", Size(0..=1024 * GIB),
        "With single_copy auto, transfers from single_copy_min up to this size go by the kernel or \
         through shared memory, whichever has lately been faster. Longer ones go by the kernel.";
    single_copy_chunk: usize = "1m", Size(4 * KIB..=GIB),
        "The most that one rank claims at a time of a kernel copy that both ranks share.";
    eager_limit: usize = "64k", Size(256..=MAX_PAYLOAD),
        "The largest message that is sent without waiting for its receive. At 64k, rsamsh's PML also sends \
         up to 256k that way, for as long as such messages find their receives posted.";
    eager_budget: usize = "32m", Size(0..=1024 * GIB),
        "How much memory a rank gives to messages that came before their receives. From a quarter of \
         this, non-blocking sends of over 4k wait for their receive, and from all of it every eager send waits. \
         Only peers that fill over 1/128 of it are held back. It doubles if the rank polls for 100 ms and receives none.";
    chunk_size: usize = "64k", Size(256..=MAX_PAYLOAD),
        "The largest piece in which a longer transfer passes through shared memory.";
    uncached_min: usize = "0", Size(0..=1024 * GIB),
        "The shortest transfer that is stored at its destination past the caches. 0 means a quarter \
         of the last-level cache.";
    far_latency: Duration = "80ns", Time(Duration::ZERO..=DAY),
        "A peer whose cache lines take longer than this to arrive counts as distant, and is sent \
         long data through memory instead of through the caches.";
    ring_slots: usize = "128", PowerOfTwo(2..=16384),
        "How many messages a rank may have under way to a busy peer in each of four lanes. Other \
         peers have at most four. A slot takes 64 bytes.";
    bulk_size: usize = "8m", Size(0..=GIB),
        "The size of each of a rank's four pools of buffers for messages that do not fit a slot. \
         Only the part in use takes memory.";
    bulk_quota: usize = "1m", Size(KIB..=GIB),
        "How much of the pool one peer may hold before further messages to it wait. The one-sided \
         lanes allow a quarter of this.";
    max_operations: usize = "256", Count(1..=MIB),
        "How many small one-sided operations may be under way before further ones wait.";
    alloc_mem_max: usize = "1024g", Size(0..=1024 * GIB),
        "The largest block that MPI_Alloc_mem takes from the arena, which peers can map. Larger ones come \
         from malloc.";
    arena_kept: usize = "64m", Size(0..=1024 * GIB),
        "How much of the freed memory of MPI_Alloc_mem and MPI_Win_allocate a rank keeps for the next such \
         call. The rest goes back to the system.";
    huge_pages: bool = "1", Switch,
        "Move buffers that carry many long messages to huge pages, and the long blocks of MPI_Alloc_mem and \
         MPI_Win_allocate if malloc's get them. The system's and the program's own settings still hold.";
    watched_peers: usize = "16", Count(0..=1024),
        "How many recent senders are polled directly. The others ring a doorbell.";
    serve_from_thread: bool = "1", Switch,
        "Let the rank's service thread and deputy move its messages, collectives and one-sided operations \
         on while it is outside MPI. With 0, it also lends its core to no other rank's deputy.";
    patience: Duration = "20us", Time(Duration::from_micros(1)..=DAY),
        "How long a one-sided operation waits for a silent target before it copies alone or wakes \
         the target's service thread, a blocking send for its receiver to copy it from the arena, and \
         any wait before it calls the deputy of a peer that is outside MPI.";
    sleep: bool = "1", Switch,
        "Let a rank that has long been waiting in a blocking call sleep until a message comes. \
         Ranks that also use a network never do.";
    sleep_after: Duration = "8ms", Time(Duration::from_micros(1)..=DAY),
        "How long a rank that has a core to itself waits before it sleeps.";
    yield_after: Duration = "30us", Time(Duration::from_micros(1)..=DAY),
        "How long a rank waits before it offers its core to another process. While others take the \
         offer, it is made at once, and this is how long the rank waits before it sleeps.";
    connect_timeout: Duration = "600s", Time(Duration::from_millis(1)..=DAY),
        "How long a living peer may take to answer a first contact, or to take the last messages \
         at finalize. A death does not wait for this, and is reported after a quarter of a second.";
    transport: Transport = "auto", Transports,
        "Shared memory within a SCIF node and SCIF between nodes (auto), only shared memory (shm), or \
         only SCIF (scif).";
    scif_library: String = "libscif.so.0", FileName,
        "The SCIF library. With transport auto, the default is loaded only where a SCIF device exists, \
         and a rank that cannot use it goes without SCIF and says nothing.";
    scif_dma: SingleCopy = "auto", Mode,
        "Which DMA may move large transfers between SCIF nodes: whichever takes fewer messages (auto), \
         only reads by the side that receives the bytes (get), only writes by the side that has them \
         (put), or none (off).";
    scif_dma_min: usize = "64k", Size(KIB..=1024 * GIB),
        "The smallest transfer that goes by DMA.";
    scif_bulk_size: usize = "272k", Size(0..=GIB),
        "The size of each of the three pools of buffers that a rank pins for each peer on another SCIF \
         node.";
}

impl Settings {
    /// Whether the user has named a SCIF library other than the default. Only then is a failure to load it worth a
    /// message.
    pub fn names_scif_library(&self) -> bool {
        self.scif_library != Self::default().scif_library
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, text: &str) -> Result<Settings, BadValue> {
        let mut settings = Settings::default();
        Parameter::named(name).unwrap().set(&mut settings, text).map(|()| settings)
    }

    #[test]
    fn sizes_mean_what_they_look_like() {
        for text in ["65536", "64k", "64K", "64KiB", "64 kB", "0x10000", " 64k\r\n", "\"64k\""] {
            assert_eq!(with("eager_limit", text).unwrap().eager_limit, 65536, "{text:?}");
        }
        assert_eq!(with("single_copy_min", "3G").unwrap().single_copy_min, 3 << 30);
    }

    #[test]
    fn sizes_and_times_may_have_fractions() {
        for (text, size) in [("1.5k", 1536), (".5 MiB", 1 << 19), ("0.3k", 307), ("512.0", 512)] {
            assert_eq!(with("bulk_size", text).unwrap().bulk_size, size, "{text:?}");
        }
        for (text, micros) in [("0.5ms", 500), ("1.5 Sec", 1_500_000), ("2µs", 2), ("0.001s", 1000)]
        {
            assert_eq!(with("sleep_after", text).unwrap().sleep_after.as_micros(), micros);
        }
        assert!(with("watched_peers", "1.5").is_err());
    }

    #[test]
    fn the_profile_is_a_switch_or_a_file() {
        let file = |text| with("profile", text).unwrap().profile;
        assert_eq!([file("Off"), file("")], [None, None]);
        assert_eq!(file(" YES\r"), Some("rsamsh-profile.json".into()));
        assert_eq!(file("'Runs/A b.json'\r"), Some("Runs/A b.json".into()));
    }

    #[test]
    fn switches_and_modes_ignore_case() {
        for (text, on) in [("1", true), ("Yes", true), ("TRUE", true), ("Off", false), ("0", false)]
        {
            assert_eq!(with("stats", text).unwrap().stats, on, "{text:?}");
        }
        for (text, mode) in
            [("Put", SingleCopy::Put), ("get ", SingleCopy::Get), ("false", SingleCopy::Off)]
        {
            assert_eq!(with("single_copy", text).unwrap().single_copy, mode, "{text:?}");
        }
    }

    #[test]
    fn times_need_a_unit() {
        let timeout = |text| with("connect_timeout", text).map(|set| set.connect_timeout);
        assert_eq!(timeout("250ms").unwrap(), Duration::from_millis(250));
        assert_eq!(timeout("2 min").unwrap(), Duration::from_secs(120));
        assert!(timeout("30").is_err());
    }

    #[test]
    fn a_bad_value_is_told_with_its_name_and_range() {
        assert_eq!(
            with("eager_limit", "1m").unwrap_err().to_string(),
            "eager_limit is \"1m\", but must be a size from 256 to 64k"
        );
        for text in [
            "",
            "k",
            "-1",
            "1.5",
            ".",
            "1.2.3k",
            "1,5k",
            "12q",
            "99999999999999999999",
            "17179869184g",
        ] {
            assert!(with("bulk_size", text).is_err(), "{text:?}");
        }
        assert!(with("ring_slots", "100").is_err());
        assert!(with("single_copy", "cma").is_err());
    }
}
