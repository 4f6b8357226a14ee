//! The table of every constant that is there for speed. No value in it decides whether a result is right.
//!
//! Each entry ends with the row of `rsamsh bench` to time after a change to it, and the processor on which the value
//! was chosen. Those were virtual machines with two AMD EPYC cores, so another processor may want other values. A row
//! of "none" means that `rsamsh bench` does not reach the constant. What users can set is in `config`.

use std::time::Duration;

use crate::caches::{core_cache, last_level_cache};

/// How many bytes of the bulk buffers of one size class are used in turn: as many as a core's own cache holds, so
/// that a buffer has left its reader's cache before it is written again. Row `halo-64k`, on Zen 5, where it is 1 MiB.
pub fn rotated_bytes() -> usize {
    core_cache()
}

/// How many chunks a target sends to one origin between two polls: a quarter of a core's own cache, since fetching
/// data of its own would push more than that out. Row `exchange-1m`, on Zen 5, where it is 4.
pub fn chunks_per_poll() -> usize {
    (core_cache() / 4 / config::MAX_PAYLOAD).max(1)
}

/// From how many bytes on a receiver stores a transfer past the caches, unless `uncached_min` is set: a quarter of the
/// last-level cache, since a longer one would push out more than it leaves useful. Row `stream-16m`, on Zen 5.
pub fn uncached_transfer_min() -> usize {
    last_level_cache().map_or(usize::MAX, |cache| cache / 4)
}

/// Defines each constant, with its benchmark row and its processor at the end of its documentation.
macro_rules! table {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr, $row:literal, $processor:literal;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("\n\nRow: `", $row, "`. Chosen on ", $processor, ".")]
        pub const $name: $type = $value;
    )*};
}

table! {
    // Choosing a protocol

    /// Up to this many bytes, a send stays eager under backpressure, and a rendezvous carries its data in the RTS,
    /// since an extra copy costs less than fetching the data after the match. btl/sm is eager up to the same size, and
    /// programs count on that.
    ALWAYS_EAGER_MAX: usize = 4096, "latency-4k", "Zen 5";
    /// Up to this many bytes, a message above `eager_limit` may go early. The rendezvous of a longer one takes under a
    /// twentieth of its time, and its pieces would not all stay in a core's own cache. A receiver refuses more, so a
    /// change needs a new version of the segments' layout.
    EARLY_MAX: usize = 256 << 10, "halo-256k", "Zen 5";
    /// A receiver invites such messages once this many in a row have found their receives posted.
    AWAITED_BEFORE_INVITATION: u32 = 8, "halo-256k", "Zen 5";
    /// A message that fills at most this many slots goes in those, which saves taking and reclaiming a buffer.
    SPREAD_SLOTS_MAX: usize = 5, "wait-any-256", "Zen 5";
    /// Below this many bytes, zero-copy is slower than an eager copy: the sender's next write must take the lines back
    /// from the receiver's cache.
    ZERO_COPY_MIN: usize = 48 * 1024, "allocmem/latency-64k", "Zen 5";
    /// After a receiver has left a zero-copy message unread, this many sends to it are copied, so that a busy receiver
    /// rarely costs the sender a wait.
    SENDS_WITHOUT_ZERO_COPY: u32 = 32, "allocmem/halo-256k", "Zen 5";
    /// From this many bytes on, data for a distant reader is written past the caches, since that core reads memory
    /// faster than it reads our cache.
    UNCACHED_MIN: usize = 2048, "touched-16k", "Zen 5";
    /// From this many bytes on, data for one reader goes in a migratory buffer. Less has too few lines to gain by it.
    MIGRATORY_MIN: usize = 1536, "halo-8k", "Zen 5";
    /// Each side of a link provides this many migratory buffers. With a message's chunk in each, those of both sides fill
    /// a core's own cache, beyond which a buffer that was read is not much quicker to write.
    MIGRATORY_BUFFERS: usize = 8, "touched-1m", "Zen 5";
    /// A process provides them on at most this many links, enough for all neighbours in three dimensions.
    MIGRATORY_LINKS: usize = 32, "footprint-64", "Zen 5";
    /// Until the tuner has timed both protocols, transfers up to this many bytes are pipelined unless they lie on huge
    /// pages, and others go by single copy.
    PIPELINED_GUESS_MAX: usize = 2 << 20, "stream-16m", "Zen 5";
    /// From this many bytes on, a blocking collective sends a block that lies on huge pages and has one reader as a
    /// message, for which the tuner may find a single copy faster than two.
    ANNOUNCED_BLOCK_MIN: usize = 128 << 10, "huge/halo-4m", "Zen 5";
    /// An allgather copies its own block before the announced ones move if it has at most this many bytes.
    EARLY_OWN_BLOCK_MAX: usize = 2 << 20, "allgather-256k", "Zen 5";
    /// A block of this many bytes, in a one-sided operation with gaps, gets a message of its own, which saves gathering
    /// it with others.
    UNGATHERED_BLOCK_MIN: usize = 8 * 1024, "patch-32k", "Zen 5";
    /// From this many bytes on, the emulation lets the other BTL send data from where it lies, as a copy would cost
    /// more than tracking the send.
    BTL_IN_PLACE_MIN: usize = 8 * 1024, "none", "Zen 5";
    /// From this many bytes per rank on, each rank of a reduction combines one slice of all inputs, which spreads the
    /// arithmetic but takes a second step.
    SLICE_MIN: usize = 1024, "allreduce-8k", "Zen 5";
    /// The same where each slice is a message, which costs much more than a look at a board.
    MESSAGE_SLICE_MIN: usize = 16 << 10, "none", "Zen 5";
    /// A reduction across hosts uses one more rank of each host for every this many bytes.
    RAIL_MIN: usize = 32 << 10, "none", "Zen 5";
    /// From this many bytes on, an allreduce between hosts uses recursive halving, which sends less than recursive
    /// doubling but takes twice the rounds.
    HALVING_MIN: usize = 32 << 10, "none", "Zen 5";
    /// From this many bytes on, a collective across hosts counts as long, in the choice between two levels and one.
    TWO_LEVEL_LONG_MIN: usize = 64 << 10, "none", "Zen 5";
    /// Above this many bytes, a blocking reduce across hosts gains by two levels only once it is long.
    TWO_LEVEL_SHORT_REDUCE_MAX: usize = 8 << 10, "none", "Zen 5";
    /// Beyond this many hosts, Open MPI's pipelines carry a long broadcast or reduce faster than our leaders' tree.
    TWO_LEVEL_HOSTS_MAX: usize = 4, "none", "Zen 5";
    /// A new communicator runs at least this many short collectives by messages, so that one which is freed soon never
    /// pays for setting up shared memory.
    CALLS_BEFORE_TEAM: u64 = 8, "brief-comm", "Zen 5";
    /// Shared memory that is set up in the background is used at the latest this many calls on. A rank waits for it
    /// there, so this must exceed the 8 calls that a root can be ahead in shared memory.
    CALLS_WHILE_FORMING: u64 = 16, "none", "Zen 5";
    /// A collective of this many bytes sets up shared memory at once, since the copies that it saves pay for that.
    TEAM_AT_ONCE_MIN: usize = 64 << 10, "split-comm", "Zen 5";
    /// Up to this many bytes, each rank of a scan reads the inputs of all ranks before it, which saves the hops of a
    /// chain.
    ONE_HOP_SCAN_MAX: usize = 256, "scan-8", "Zen 5";

    // Sizes of pieces

    /// A collective that needs private copies of its data, across hosts or for a type with gaps, works on this many
    /// bytes at a time.
    SEGMENT: usize = 512 << 10, "none", "Zen 5";
    /// A collective's step holds up to this many bytes. Each step costs a distant reader about half a microsecond, and
    /// longer ones would no longer stay in a core's own cache together with their source and destination.
    STEP_MAX: usize = 128 << 10, "allreduce-1m", "Zen 5";
    /// A reduction or a scan that goes by messages sends this many bytes in each, since a network's rendezvous costs a
    /// round trip.
    MESSAGE_PIECE: usize = 256 << 10, "none", "Zen 5";
    /// A segment takes at least this many bytes of each rank's block, however many ranks there are.
    SEGMENT_SHARE_MIN: usize = 1024, "none", "Zen 5";
    /// A one-way transfer is cut into this many chunks. More would let the reader start sooner, but each costs a distant
    /// reader a cache miss that nothing hides.
    CHUNKS_PER_TRANSFER: usize = 2, "latency-64k", "Zen 5";
    /// No transfer is cut into chunks of fewer bytes than this, since their fixed costs would outweigh the overlap.
    CHUNK_MIN: usize = 16 * 1024, "touched-16k", "Zen 5";
    /// An operation on the own endpoint moves this many bytes at a time, through a buffer that stays in the cache,
    /// since its two ends may be the same memory.
    LOCAL_STEP: usize = 16 * 1024, "none", "Zen 5";
    /// An accumulate holds its target's lock for at most this many bytes at a time, so that other origins do not wait
    /// long.
    ACCUMULATE_LOCKED_MAX: usize = 64 * 1024, "allocated/accumulate-32k", "Zen 5";
    /// An accumulate gathers evenly spaced blocks of up to this many bytes and updates them together, since the
    /// kernel's choice of steps for each takes longer than the two copies.
    ACCUMULATE_GATHERED_MAX: usize = 32, "none", "Zen 5";
    /// An accumulate passes short blocks of its target, and an origin with gaps on a mapped window, through a buffer of
    /// this many bytes, which fits the first-level cache.
    MAPPED_STAGE: usize = 4096, "allocated/patch-32k", "Zen 5";
    /// An access with gaps to a private window is described, and packed if need be, this many bytes at a time, so that
    /// the target can start early.
    SHIPPED_BATCH: usize = 64 * 1024, "patch-32k", "Zen 5";
    /// A copy between two datatypes with gaps passes through a buffer of this many bytes, which fits the first-level
    /// cache.
    DATATYPE_STAGE: usize = 8192, "none", "Zen 5";
    /// Blocks of this many bytes or more skip such a buffer, since a call for each costs less than a second copy.
    DATATYPE_UNSTAGED_MIN: usize = 256, "allocated/patch-32k", "Zen 5";
    /// A datatype is compiled only once it has described this many bytes, which take about as long to copy as the
    /// smallest type takes to compile.
    DATATYPE_COMPILED_AFTER_BYTES: usize = 8 * 1024, "none", "Zen 5";
    /// It must also have been used this many times, since compiling costs about as much as that many uncompiled walks.
    DATATYPE_COMPILED_AFTER_USES: usize = 5, "none", "Zen 5";
    /// Fewer uses do if they come to this many bytes for each step of the description, which is then walked many times.
    DATATYPE_COMPILED_AFTER_BYTES_PER_STEP: usize = 2048, "none", "Zen 5";
    /// A run or a loop is spelt out in a table if that takes at most this many blocks for each step of its description,
    /// which bounds a compiled type's memory.
    DATATYPE_BLOCKS_PER_STEP: usize = 8, "none", "Zen 5";
    /// A table has at most this many blocks, so that their lines stay in the first-level cache from one size class to
    /// the next.
    DATATYPE_TABLE_BLOCKS: usize = 256, "none", "Zen 5";
    /// A block of more bytes than this stays out of tables, since its copy takes much longer than a step of the walk.
    DATATYPE_TABLE_BLOCK_MAX: usize = 1024, "none", "Zen 5";
    /// A repeated pattern of up to this many blocks is copied field by field, since a loop over so few costs more to
    /// start than to run.
    DATATYPE_FIELDS_MAX: usize = 16, "none", "Zen 5";
    /// Each field is copied for as many repeats as lie within this many bytes, which stay in the first-level cache until
    /// the last field.
    DATATYPE_FIELD_SWEEP: usize = 2048, "none", "Zen 5";
    /// A sweep has at least this many repeats. Their lines may all fall into one set of the cache, which holds no more.
    DATATYPE_SWEEP_MIN: usize = 8, "none", "Zen 5";
    /// The columns of a matrix are copied one by one if a column has at most this many lines in each set of that cache.
    /// Beyond that, fetching the lines again for each column costs more than a sweep's scattered packed bytes.
    DATATYPE_UNSWEPT_PER_SET: usize = 16, "none", "Zen 5";
    /// Open MPI's own operations are given this many bytes at a time, in buffers that fit the first-level cache.
    OPEN_MPI_OP_STEP: usize = 4096, "minloc", "Zen 5";
    /// Data with gaps is packed this many bytes at a time before it is written past the caches, which takes whole
    /// lines.
    UNCACHED_STAGE: usize = 2048, "column-32k", "Zen 5";
    /// The emulation joins messages of up to this many bytes into one send, since another BTL's send may be a system
    /// call.
    EMULATED_BATCHED_MAX: usize = 512, "none", "Zen 5";
    /// One such send holds at most this many bytes, so that the first message of a burst is not held up for long.
    EMULATED_BATCH_MAX: usize = 16 * 1024, "none", "Zen 5";
    /// A peer may hold one part in this many of `bulk_quota` on a one-sided lane, since a pipeline needs only enough
    /// chunks to keep two cores copying.
    ONE_SIDED_QUOTA_FRACTION: usize = 4, "get-1m", "Zen 5";
    /// ob1 cuts a long message into fragments of which this many make a chunk, since it keeps only three in flight, and
    /// packs each in full before it sends any of it.
    FRAGMENTS_PER_CHUNK: usize = 2, "face-512k", "Zen 5";

    // The tuner

    /// Transfers of this many bytes or more are timed as one class, since no cache holds any of them.
    LAST_SIZE_CLASS: usize = 32 << 20, "stream-16m", "Zen 5";
    /// A pause after a transfer counts against its protocol only for as long as a copy at this slow speed would take.
    /// The rest is the program's own time.
    AFTERMATH_BYTES_PER_NANOSECOND: usize = 4, "exchange-1m", "Zen 5";
    /// A follower heeds one notice of its leader for this many transfers, and then chooses alone, since the leader may
    /// have stopped sending.
    NOTICE_LIFE: u64 = 128, "exchange-1m", "Zen 5";
    /// A leader renews an unchanged notice once in this many transfers, since its follower must then fetch the line again.
    TRANSFERS_PER_NOTICE: u64 = 4, "huge/halo-256k", "Zen 5";
    /// After this many split transfers in a row of which the target copied nothing, the origin takes it to be
    /// computing.
    UNHELPED_SPLITS: u32 = 4, "busy-target", "Zen 5";
    /// The origin then copies this many transfers alone before it asks that target to help again.
    TRANSFERS_WITHOUT_SPLIT: u32 = 32, "busy-target", "Zen 5";
    /// A sample of one protocol's speed covers at least this many bytes, which evens out the clock's noise.
    SAMPLE_BYTES: usize = 1 << 20, "halo-256k", "Zen 5";
    /// A sample also covers this many transfers, so that one interrupt does not decide it.
    SAMPLE_TRANSFERS: usize = 8, "halo-256k", "Zen 5";
    /// A sample of long transfers has fewer, down to two, once it has this many bytes, so that probing the slower
    /// protocol stays cheap.
    LONG_SAMPLE_BYTES: usize = 16 << 20, "stream-16m", "Zen 5";
    /// A sample covers whole bursts of overlapping transfers, if those have at most this many.
    LONGEST_BURST: usize = 64, "none", "Zen 5";
    /// A probe of single copy ends at once if its second and third transfers are both this many times as slow as the
    /// pipeline. Unlike that, it has no buffers to warm up.
    HOPELESS_SLOWNESS: f32 = 1.25, "touched-1m", "Zen 5";
    /// Where a single copy need not pin small pages, it is hardly ever much slower than a pipeline, so that is first
    /// probed after this many transfers, of which the probe then takes a few percent.
    TRANSFERS_BEFORE_DOUBT: usize = 192, "huge/touched-1m", "Zen 5";
    /// At most this many samples of the faster protocol lie between two probes of the other, times the factor by which
    /// that was slower.
    SAMPLES_PER_SLOWNESS: f32 = 128.0, "latency-1m", "Zen 5";
    /// If the faster protocol's speed changes by this factor, the other is probed at once, since the ranks have
    /// probably been moved.
    SPEED_SHIFT: f32 = 1.4, "latency-1m", "Zen 5";
    /// A target that is copying a chunk is not nudged for as long as the copy would take at this slow speed.
    SLOW_COPY_BYTES_PER_MICROSECOND: usize = 2000, "get-1m", "Zen 5";

    // Huge pages

    /// From this many bytes on, the tuner asks whether a transfer lies on huge pages. Below, single copy loses anyway.
    PAGE_KIND_MIN: usize = 128 << 10, "huge/halo-256k", "Zen 5";
    /// A transfer counts as lying on huge pages if one part in this many does. numpy's arrays are not aligned, so those of
    /// a few megabytes have only a third there, and a single copy of them is already hard to beat.
    HUGE_SHARE_DIVISOR: u64 = 4, "none", "Zen 5";
    /// The kernel is asked about a peer's pages at most once for this many bytes of transfers, which take fifty times
    /// as long as a question.
    BYTES_PER_PAGE_QUESTION: u64 = 8 << 20, "cold-halo-128k", "Zen 5";
    /// The answers for this many of a peer's buffers are kept, and as many questions may be asked in a row.
    KNOWN_BUFFERS: usize = 16, "huge/halo-256k", "Zen 5";
    /// A range of a buffer has carried at least this many messages before it is collapsed.
    COLLAPSE_USES_MIN: u32 = 32, "halo-4m", "Zen 5";
    /// A huge page saves each message about this much. A range is collapsed only once it would have saved what a
    /// collapse has lately cost, so that at worst as much is lost as could have been gained.
    COLLAPSE_GAIN: Duration = Duration::from_micros(30), "halo-4m", "Zen 5";
    /// One range is collapsed during a transfer, and one more for every this many bytes, which spreads the cost.
    BYTES_PER_COLLAPSE: usize = 16 << 20, "stream-16m", "Zen 5";
    /// The counts of uses start again once there are this many, for 128 GiB of buffers, which bounds their memory.
    COUNTED_RANGES_MAX: usize = 1 << 16, "none", "Zen 5";
    /// The service thread first looks this soon whether a new block of the arena has been touched.
    FIRST_TOUCH_LOOK: Duration = Duration::from_millis(2), "none", "Zen 5";
    /// While it finds none, it looks ever more rarely, but at least this often.
    RAREST_TOUCH_LOOK: Duration = Duration::from_millis(200), "none", "Zen 5";

    // A peer's distance

    /// This many chances to time a peer's cache line pass between two samples, since reading the clock costs about as
    /// much as the line.
    DISTANCE_SAMPLE_GAP: u8 = 7, "touched-16k", "Zen 5";
    /// A peer becomes distant once this many of the last 16 samples were slow. A fast sample proves little, as the
    /// processor may have fetched the line ahead.
    SLOW_SAMPLES_FOR_FAR: u32 = 4, "touched-16k", "Zen 5";
    /// A distant peer is near again once at most this many of the last 16 samples were slow. The gap to
    /// `SLOW_SAMPLES_FOR_FAR` keeps the verdict steady.
    SLOW_SAMPLES_FOR_NEAR: u32 = 1, "touched-16k", "Zen 5";

    // Steering the caches

    /// The writer of a stream takes the line of the slot this far ahead from its reader's cache, so that the later
    /// store need not wait for it.
    SLOTS_WRITTEN_AHEAD: u64 = 4, "rate-8", "Zen 5";
    /// The reader of a stream prefetches the message this far beyond the next, so that it has arrived when its turn
    /// comes.
    SLOTS_READ_AHEAD: u64 = 1, "rate-8", "Zen 5";
    /// The reader prefetches this many bytes of that message's bulk buffer: 1 KiB and a header.
    READ_AHEAD_BYTES: usize = 1024 + 128, "stream-4k", "Zen 5";
    /// The reader prefetches this many bytes of a bulk message, 4 KiB and a header, while it is still matching the
    /// header.
    PREFETCHED_BYTES: usize = 4096 + 128, "latency-4k", "Zen 5";
    /// After a bulk message of up to this many bytes, an idle sender takes the lines of the next buffer from the core
    /// that last read them, so that the next send need not.
    PREPARED_MAX: usize = 8 * 1024 + 128, "latency-4k", "Zen 5";
    /// In a stream of messages of up to this many bytes, each send does that for a later buffer, since a stream has no
    /// idle moments.
    WRITTEN_AHEAD_MAX: usize = 4096 + 128, "stream-4k", "Zen 5";
    /// A collective's step of up to this many bytes does the same for a later step's buffer. For longer steps it would
    /// take more time than it saves.
    DESK_PREPARED_MAX: usize = 4096, "alltoall-1k", "Zen 5";
    /// A reduction prefetches its inputs this many bytes ahead.
    REDUCTION_PREFETCH: usize = 2048, "allreduce-8k", "Zen 5";
    /// It does so for pieces of up to this many bytes. On longer ones the processor's own prefetching is faster.
    REDUCTION_PREFETCHED_MAX: usize = 32 << 10, "allreduce-1m", "Zen 5";
    /// A kernel takes several steps at a time in a block of up to this many bytes. Beyond the first-level cache, a loop
    /// of single steps is faster.
    UNROLLED_BLOCK_MAX: usize = 16 << 10, "allocated/accumulate-32k", "Zen 5";
    /// A rank that is behind a collective's root prefetches the root's next step too, if it has up to this many bytes.
    READ_AHEAD_MAX: usize = 1024, "none", "Zen 5";
    /// Bulk buffers from this size class on (class 4 is 4 KiB) are used in turn, since lines that have left their
    /// reader's cache are quicker to write.
    FIRST_ROTATING_CLASS: u8 = 4, "halo-8k", "Zen 5";
    /// The buffers of one class that take turns fill at most one part in this many of a pool, which leaves room for the
    /// other classes.
    ROTATIONS_PER_POOL: usize = 8, "halo-64k", "Zen 5";
    /// Such a class gains one buffer for this many sends, so that a program which sends little touches little memory.
    USES_PER_NEW_BUFFER: usize = 16, "footprint-16", "Zen 5";
    /// From this many bytes on, a copy on an AMD processor is our own loop, since the C library's choice between
    /// vectors and `rep movsb` does not suit another core's lines.
    OWN_COPY_MIN: usize = 2048, "halo-8k", "Zen 4 and Zen 5";
    /// Up to Zen 4, such copies use AVX up to this many bytes, since `rep movsb` is slow on another core's lines.
    AVX_COPY_MAX_BEFORE_ZEN_5: usize = STEP_MAX, "halo-64k", "Zen 4";
    /// From Zen 5 on, they use AVX only up to this many bytes, since `rep movsb` starts slowly but then beats any
    /// vectors.
    AVX_COPY_MAX_FROM_ZEN_5: usize = 6 * 1024, "halo-8k", "Zen 5";
    /// An idle sender prepares this many lines of a buffer between two polls, so that a message which comes meanwhile
    /// is not held up.
    LINES_PREPARED_AT_ONCE: usize = 16, "latency-4k", "Zen 5";
    /// In a message of more bytes than this, the data after the header starts on a cache line, which speeds up its
    /// copies. A shorter message starts on one itself, and so touches the fewest lines.
    UNALIGNED_BODY_MAX: usize = 1024, "touched-1k", "Zen 5";
    /// A size class gets new buffers, up to this many bytes but at least two, before its sender fetches credits to find
    /// used ones, since a fetch costs a cache miss.
    EAGERLY_CUT_BYTES: usize = 16 * 1024, "stream-4k", "Zen 5";
    /// A class of small buffers gets at most this many in that way, so that they stay in the cache.
    EAGERLY_CUT_BUFFERS: usize = 16, "latency-256", "Zen 5";

    // Rings

    /// A hold-off before the first poll for an answer lasts this many spin hints, which covers the answer to a short
    /// message.
    HOLD_OFF_HINTS: u32 = 2, "latency-8", "Zen 5";
    /// A sample of the speed with or without it has this many turns, so that a change of way is a small part of it.
    SAMPLE_TURNS: u32 = 32, "latency-8", "Zen 5";
    /// It is used only if it cuts the time to less than this share, so that noise does not turn it on.
    HOLD_OFF_WINS_BELOW: f32 = 0.92, "get-8", "Zen 5";
    /// At most this many samples lie between two probes of the way that has lost, which then costs about 1%.
    SAMPLES_PER_HOLD_OFF_PROBE: u32 = 64, "latency-8", "Zen 5";
    /// Turns that take longer than this could not gain that much, so it is not even probed.
    SLOWEST_HELD_TURN: Duration = Duration::from_micros(2), "touched-1k", "Zen 5";
    /// One poll reads at most this many records of a ring, so that a busy sender neither starves the others nor piles
    /// up unexpected messages.
    RECORDS_PER_VISIT: usize = 32, "rate-8", "Zen 5";
    /// A receiver reviews which rings it polls after this many polls, which keeps that work off the usual poll.
    POLLS_PER_TICK: u32 = 1024, "polled-2k", "Zen 5";
    /// After this many such reviews with no message, a ring is left to the doorbell, so that an empty poll stays cheap
    /// with many peers.
    SILENT_TICKS: u32 = 8, "polled-2k", "Zen 5";
    /// A stream gets a long ring after this many records, since a short ring makes its writer fetch the credit every
    /// few records.
    RECORDS_FOR_LONG_RING: u64 = 16, "rate-8", "Zen 5";
    /// A stream loses its long ring once this many records have gone to other peers. The number grows fourfold each
    /// time that the stream comes back, so that rings do not keep changing hands.
    RECORDS_FOR_SILENCE: u64 = 256, "crowded-alltoall", "Zen 5";
    /// At most one in this many long rings goes to a stream that has not filled its short ring. The rest are for
    /// streams that would have to wait.
    RINGS_FOR_SPEED_FRACTION: usize = 4, "crowded-alltoall", "Zen 5";

    // Work between polls

    /// A rendezvous sends this many pieces to a peer between two polls, so that the ranks of an exchange pack and
    /// unpack in turn.
    PIECES_PER_POLL: usize = 2, "face-512k", "Zen 5";
    /// A backlog is tried again whenever it has grown by this many sends, since a long burst of sends has no poll in
    /// it.
    SENDS_PER_RETRY: usize = 16, "rate-8", "Zen 5";
    /// A one-sided operation asks for at most this many parts before their replies have come, which bounds what its
    /// target may have to queue.
    PARTS_AHEAD: usize = 64, "patch-32k", "Zen 5";
    /// Those parts have at most this many bytes, which is enough to keep both cores copying.
    BYTES_AHEAD: usize = 256 * 1024, "patch-32k", "Zen 5";
    /// An access with gaps waits once this many batches of `SHIPPED_BATCH` bytes are under way, which bounds its
    /// memory.
    SHIPPED_BATCHES_AHEAD: usize = 32, "patch-32k", "Zen 5";
    /// An origin that spins for a reply reads the clock once in this many polls, since the clock takes as long as a
    /// poll.
    SPINS_PER_CLOCK_READ: u32 = 16, "get-8", "Zen 5";
    /// The pause between two nudges of a silent target doubles up to this time, since each nudge is a system call.
    LONGEST_NUDGE_GAP: Duration = Duration::from_millis(100), "busy-target", "Zen 5";
    /// One poll of a library user's own channel delivers at most this many messages, so that a busy peer cannot keep it
    /// from returning.
    CHANNEL_MESSAGES_PER_POLL: usize = 64, "none", "Zen 5";

    // Polling in a wait

    /// A wait calls `opal_progress` once in this many polls of rsamsh. That call is slow, but libnbc and other
    /// transports need it.
    POLLS_PER_PROGRESS: u32 = 32, "latency-8", "Zen 5";
    /// In a job with other transports, a wait that has had nothing for `POLLS_PER_PAUSE` polls goes on with this ratio,
    /// since remote ranks may then be waiting for this one.
    LATE_POLLS_PER_PROGRESS: u32 = 2, "remote/waiting-8", "Zen 5";
    /// A rank considers yielding or sleeping after this many empty polls. This must exceed `POLLS_PER_PROGRESS`, so
    /// that `opal_progress` runs before the rank yields.
    POLLS_PER_PAUSE: u32 = 128, "latency-8", "Zen 5";
    /// Where ranks share a core, each of a wait's first so many empty polls ends with a yield, since the awaited rank
    /// cannot run until then.
    YIELDING_POLLS: u32 = 24, "crowded-allreduce", "Zen 5";
    /// Calls that need not wait read the clock, to see whether a poll is due, with this many calls in between, since
    /// the clock costs as much as such a call.
    UNCLOCKED_CALLS: u32 = 3, "allocated/put-8", "Zen 5";
    /// After this many empty polls with no other call between them, the runtime looks only at the words that a message
    /// would change, since more empty polls are likely.
    EMPTY_POLLS_FOR_SHORTCUT: u8 = 16, "iallreduce-8", "Zen 5";
    /// While no message comes, `MPI_Waitany` looks at its requests only so often that a poll pays for this many.
    REQUESTS_PER_POLL: usize = 8, "wait-any-256", "Zen 5";
    /// A poll forwards at most this many held receives to the inner PML, and looks at this many forwarded ones in vain.
    FORWARDED_PER_POLL: usize = 32, "none", "Zen 5";
    /// A blocking call probes the inner PML for held receives at each of the first so many polls after one was added.
    EAGER_PROBES: usize = 64, "remote/wildcard-8", "Zen 5";
    /// After that it probes once in this many polls, since the call most likely waits for something else.
    POLLS_PER_PROBE: usize = 8, "remote/beside-8", "Zen 5";
    /// A wait with a time limit reads the clock once in this many polls, since the clock takes as long as a poll.
    POLLS_PER_CLOCK_READ: u32 = 16, "allocmem/latency-64k", "Zen 5";
    /// A test that has advanced a long collective waits this long for the other ranks' next step. That covers a step
    /// and a wake-up, so a rank that tests rarely still ends the collective while the others wait for it.
    STREAM_PATIENCE: Duration = Duration::from_micros(100), "iallreduce-1m", "Zen 5";
    /// A collective looks at the awaited board this many times between two polls of the lanes, since a look is much
    /// cheaper than a poll.
    BOARD_LOOKS_PER_POLL: u32 = 8, "barrier", "Zen 5";
    /// A collective checks that the awaited rank is in the same call once in this many polls. The check takes two lines
    /// from that rank's cache, so short waits must not make it.
    POLLS_PER_CALL_CHECK: u32 = 256, "barrier", "Zen 5";
    /// A flush looks at the target's credit this many times between two polls, since a look is much cheaper than a
    /// poll.
    CREDIT_LOOKS_PER_POLL: u32 = 4, "put-8", "Zen 5";
    /// A flush watches the credit for this long, and then asks for a reply instead, since only a wait for a reply can
    /// wake the target, sleep, and fail.
    FLUSH_WITHOUT_REPLY: Duration = Duration::from_micros(10), "put-8", "Zen 5";
    /// An accumulate looks at a held lock this many times, for a few microseconds, before it waits and maybe yields. A
    /// holder that is running releases it sooner.
    ACCUMULATE_LOCK_SPINS: u32 = 256, "allocated/fetch-add", "Zen 5";
    /// A shared `MPI_Win_lock` lets a waiting exclusive one go first for this long, in case the present holders are
    /// about to leave.
    READER_DEFERS_FOR: Duration = Duration::from_millis(10), "none", "Zen 5";
    /// A wait in the `am-rdma` library reads the clock once in this many polls, since the clock takes as long as a
    /// poll.
    LIBRARY_POLLS_PER_CLOCK_READ: usize = 32, "none", "Zen 5";
    /// `MPI_Pready` polls for room at most this often. The receiver has a full ring to read meanwhile, and the
    /// partitions that gather in this time share their messages. `bench/partitions.c` times this and the next.
    ROOM_POLL_INTERVAL: Duration = Duration::from_micros(5), "none", "Zen 5";
    /// With this many partitioned transfers under way, a sweep of them takes far longer than a poll of the PML.
    PACED_TRANSFERS_MIN: usize = 128, "none", "Zen 5";
    /// The PML then gets this long for each of them between two sweeps. A poll may bring just one message, so a sweep
    /// at each would take time in the square of their number.
    POLLING_PER_TRANSFER: Duration = Duration::from_nanos(30), "none", "Zen 5";

    // Lending a core to a deputy

    /// A rank that has waited for `patience` looks for absent peers this often within that time. A peer that has not
    /// polled between two looks counts as absent.
    LOOKS_PER_PATIENCE: u32 = 4, "busy/exchange-1m", "Zen 5";
    /// The time between two looks grows by as much again for every so many links, since a look reads a word of each.
    LINKS_PER_LOOK: usize = 4, "none", "Zen 5";
    /// Where cores are short, a rank waits at least this long before it looks, which is more than a time slice.
    CROWDED_PATIENCE: Duration = Duration::from_millis(8), "crowded-iallreduce", "Zen 5";
    /// However useless earlier calls were, a deputy is called once its rank has been absent for this long. A call
    /// interrupts that rank for some microseconds, so this keeps its loss far below a hundredth.
    LONGEST_FIRST_SUMMONS: Duration = Duration::from_millis(2), "late-reply", "Zen 5";
    /// Calls that achieve nothing are repeated ever more rarely during one absence, but at least this often.
    RAREST_SUMMONS: Duration = Duration::from_millis(16), "idle-cpu", "Zen 5";
    /// A deputy that finds nothing to do yields to its caller this many times, before it goes back to sleep.
    DEPUTY_IDLE_TURNS: u32 = 8, "busy/iallreduce-1m", "Zen 5";
    /// A visit in which nothing has moved for this long is over, for the deputy and for its caller.
    LONGEST_IDLE_VISIT: Duration = Duration::from_millis(1), "busy/iallreduce-1m", "Zen 5";
    /// After a visit, a rank takes this many locks by atomic instructions before it goes back to plain stores. They
    /// cost it about as much as the `membarrier` that they spare it if another visit follows.
    SHARED_LOCKINGS: u32 = 256, "busy/exchange-1m", "Zen 5";

    // Yielding and sleeping

    /// With more time than this between two pauses, the program has been computing, so the backoff starts afresh.
    LONGEST_WAITING_GAP: Duration = Duration::from_micros(500), "work-and-test", "Zen 5";
    /// A yield that takes longer than this has let another process run.
    TAKEN_YIELD: Duration = Duration::from_micros(4), "crowded-allreduce", "Zen 5";
    /// A yield that takes this long has given a whole time slice to a process that computes, so the core counts as
    /// contended.
    TIME_SLICE: Duration = Duration::from_micros(500), "loaded/halo-8k", "Zen 5";
    /// Among ranks that share a core, such time slices do not count while a rank loses at most this many times what it
    /// runs. They then go to ranks that compute as it does, and sleeping would slow CP2K down by a fifth.
    LOST_PER_TIME_RUN: u32 = 12, "none", "Zen 5";
    /// A rank saves up at most this much for those slices, which bounds what an unrelated process can take from it.
    LARGEST_ALLOWANCE: Duration = Duration::from_millis(16), "none", "Zen 5";
    /// Ranks that share a core yield for this long before they sleep, which outlasts a time slice of the rank that they
    /// wait for. Sleeping at once made CP2K 5% slower on six ranks and two cores, though HPC Challenge 3% faster.
    SHARED_CORE_SLEEP_AFTER: Duration = Duration::from_millis(5), "none", "Zen 5";
    /// A core stays contended for as long again as it has been, but for at most this many such time slices, so that a
    /// passing load is soon forgotten.
    CONTENDED_SLICES: u32 = 64, "loaded/halo-8k", "Zen 5";
    /// Whatever the slices' length, a waiter finds out anew after this long whether its core is contended.
    LONGEST_CONTENDED: Duration = Duration::from_secs(1), "loaded/halo-8k", "Zen 5";
    /// A waiter that cannot sleep yields a contended core after this long all the same, so that two waiters on one core
    /// find out that nobody computes there.
    CONTENDED_YIELD: Duration = Duration::from_micros(200), "loaded/polled-2k", "Zen 5";
    /// Yields that nobody takes grow rarer, up to this gap, since each is a system call during which a message may
    /// come.
    RAREST_YIELD: Duration = Duration::from_millis(1), "late-reply", "Zen 5";
    /// A sleep lasts at most one part in this many of the time waited so far, which bounds the delay by an event that
    /// wakes nobody.
    SLEEP_FRACTION: u32 = 8, "late-reply", "Zen 5";
    /// No sleep is set to be shorter than this, since each timeout costs processor time.
    SHORTEST_SLEEP: Duration = Duration::from_millis(1), "idle-cpu", "Zen 5";
    /// A sleep lasts at most this long for each rank on the core, since Open MPI's own events wake nobody.
    LONGEST_SLEEP: Duration = Duration::from_millis(4), "idle-cpu", "Zen 5";
    /// However many ranks share the core, a sleep lasts at most this long, so that Open MPI's own events are still
    /// seen.
    LONGEST_CROWDED_SLEEP: Duration = Duration::from_millis(100), "crowded-alltoall", "Zen 5";
    /// Before a sleep this long, a rank calls `membarrier`, so that no wake-up is lost. Doing so for shorter sleeps
    /// would interrupt the ranks that compute too often.
    FENCED_SLEEP: Duration = Duration::from_millis(4), "idle-cpu", "Zen 5";
    /// The library's directory sleeps after this long without a greeting, since connecting is not urgent enough to spin
    /// for.
    DIRECTORY_SPIN: Duration = Duration::from_micros(100), "none", "Zen 5";
    /// A waiter may be not ready to sleep this many times before it yields instead. Getting ready takes a few pauses,
    /// in which wake-ups are requested.
    SLEEP_ATTEMPTS: u32 = 3, "idle-cpu", "Zen 5";

    // Memory that is kept, and searches

    /// A match looks at this many of a queue's oldest entries before it asks the hash index. Most programs never need
    /// the index.
    ENTRIES_SCANNED: usize = 4, "deep-queue", "Zen 5";
    /// The index grows to at least this many buckets per entry, which keeps its chains short.
    BUCKETS_PER_ENTRY: usize = 4, "deep-queue", "Zen 5";
    /// Buffers of unexpected messages above this many bytes are reused, since the allocator may return them to the
    /// kernel and fault them in again.
    RECYCLED_BUFFER_MIN: usize = 4096, "probed-4k", "Zen 5";
    /// At most this many such buffers are kept, which bounds the memory that they hold.
    RECYCLED_BUFFERS: usize = 16, "probed-4k", "Zen 5";
    /// The BTL keeps this many descriptors for reuse, so that a burst of sends allocates none.
    SPARE_DESCRIPTORS: usize = 256, "rate-8", "Zen 5";
    /// Only this many of them keep a large private buffer, which bounds the memory that they hold.
    SPARE_LARGE_DESCRIPTORS: usize = 8, "stream-64k", "Zen 5";
    /// A process keeps this many of its collectives' private buffers for later calls.
    SPARE_SCRATCHES: usize = 8, "user-op-8k", "Zen 5";
    /// A longer buffer than this is not kept. Only a single huge element or a very wide job needs one.
    SPARE_SCRATCH_MAX: usize = 1 << 20, "none", "Zen 5";
    /// A process keeps this many idle desks, and looks at as many to find a free one, so that collectives on several
    /// communicators allocate none.
    IDLE_DESKS: usize = 4, "split-comm", "Zen 5";
    /// At most this many ranks meet at one node of a collective's tree. A reader's fetches of their lines overlap, so a
    /// wide node costs little more than a narrow one.
    TREE_RADIX: usize = 8, "crowded-allreduce", "Zen 5";
    /// A buffer of the library has at most this many stripes, which bounds how many mutexes a long access takes.
    BUFFER_STRIPES: usize = 32, "none", "Zen 5";
    /// A stripe has at least this many bytes, so that a small buffer needs only one mutex.
    BUFFER_STRIPE_MIN: usize = 4096, "none", "Zen 5";
    /// The library stores a copied input of up to this many bytes inline, so that a small operation allocates nothing.
    INLINE_INPUT_MAX: usize = 32, "none", "Zen 5";
    /// A spare descriptor always keeps a private buffer of up to this many bytes, since freeing it would gain little.
    DESCRIPTOR_BUFFER_KEPT: usize = 256, "rate-8", "Zen 5";
    /// The arena tries this many of its shortest sufficient free ranges for an aligned block. It then takes one that is
    /// long enough at any alignment, which bounds the search.
    CLOSE_FITS: usize = 8, "alloc-cycle", "Zen 5";
    /// The mapping of a peer's pool grows by multiples of this many bytes, so at most 32 times for a pool of the
    /// default size.
    POOL_MAPPING_STEP: usize = 256 << 10, "address-space", "Zen 5";
    /// Up to this many bytes, shared memory is cleared by storing zeros. Longer blocks give their pages back, which
    /// touches none of them.
    CLEARED_BY_STORES_MAX: usize = 64 << 10, "brief-window", "Zen 5";
}
