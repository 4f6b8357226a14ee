//! Detects ranks that make different collective calls. Each call is reduced to a 24-bit hash that travels in every
//! step's header, so a reader compares it without an extra load.

use std::fmt;

use kernels::{Datatype, Op};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::fault::Fault;

/// Defines [`CallKind`] and the MPI name of each variant from one list, so that the two stay in the same order.
macro_rules! kinds {
    ($($kind:ident $name:literal),*) => {
        /// Which MPI collective a rank has called, in whichever form.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum CallKind {
            $($kind),*
        }

        impl CallKind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];
            const NAMES: &[&str] = &[$(concat!("MPI_", $name)),*];
        }
    };
}

kinds!(
    Barrier "Barrier", Bcast "Bcast", Reduce "Reduce", Allreduce "Allreduce", Scan "Scan", Exscan "Exscan",
    ReduceScatter "Reduce_scatter", ReduceScatterBlock "Reduce_scatter_block", Gather "Gather", Gatherv "Gatherv",
    Scatter "Scatter", Scatterv "Scatterv", Allgather "Allgather", Allgatherv "Allgatherv", Alltoall "Alltoall",
    Alltoallv "Alltoallv", Alltoallw "Alltoallw", NeighborAllgather "Neighbor_allgather",
    NeighborAllgatherv "Neighbor_allgatherv", NeighborAlltoall "Neighbor_alltoall",
    NeighborAlltoallv "Neighbor_alltoallv", NeighborAlltoallw "Neighbor_alltoallw"
);

impl CallKind {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether the call follows the edges of a graph. Those calls are listed last.
    pub fn is_neighbourhood(self) -> bool {
        self as u8 >= Self::NeighborAllgather as u8
    }

    /// Whether a rank may receive fewer bytes than its receive count names. Open MPI runs these calls as plain
    /// messages, which allow that, and programs rely on it.
    pub fn allows_short(self) -> bool {
        matches!(self, Self::Gatherv | Self::Scatterv | Self::Alltoallv | Self::Alltoallw)
            || self.is_neighbourhood()
    }

    /// Whether every rank has data for every other, and waits for theirs.
    pub(crate) fn joins_all_pairs(self) -> bool {
        use CallKind::*;
        matches!(self, Allgather | Allgatherv | Alltoall | ReduceScatter | ReduceScatterBlock)
    }

    /// Whether some ranks only send, and so may get several calls ahead of the others.
    #[inline(always)]
    pub fn is_one_way(self) -> bool {
        use CallKind::*;
        matches!(self, Bcast | Reduce | Scan | Exscan | Gather | Gatherv | Scatter | Scatterv)
    }

    /// Whether the root reads from all other ranks, and they read nothing.
    pub fn collects_at_root(self) -> bool {
        matches!(self, Self::Reduce | Self::Gather | Self::Gatherv)
    }

    /// Whether no rank leaves the call before all have entered it.
    pub(crate) fn waits_for_all(self) -> bool {
        self.joins_all_pairs() || matches!(self, Self::Barrier | Self::Allreduce)
    }
}

/// The operation of a reduction, as far as the ranks can compare it.
#[derive(Clone, Copy)]
pub enum Operation {
    /// An operation of the kernels, and the type of its elements if they have that too.
    Arithmetic(Op, Option<Datatype>),
    MinLoc,
    MaxLoc,
    OfUser,
}

impl Operation {
    /// The names of the operations that the kernels lack, whose codes count down from 255.
    const OTHERS: [&str; 3] = ["a user's operation", "MinLoc", "MaxLoc"];

    /// A byte for the operation, which is never 0, and one for the type.
    #[inline(always)]
    fn code(self) -> [u8; 2] {
        match self {
            Self::Arithmetic(op, datatype) => {
                [op as u8 + 1, datatype.map_or(u8::MAX, |at| at as u8)]
            }
            Self::OfUser => [u8::MAX; 2],
            Self::MinLoc => [u8::MAX - 1, u8::MAX],
            Self::MaxLoc => [u8::MAX - 2, u8::MAX],
        }
    }
}

/// The arguments of a collective call that all ranks must give alike.
#[derive(Clone, Copy)]
pub struct Call {
    pub kind: CallKind,
    pub root: Option<usize>,
    pub operation: Option<Operation>,
    /// A reduction's length in bytes. It is 0 for the other calls, whose lengths are compared as the data arrives.
    pub len: usize,
}

impl Call {
    pub fn of(kind: CallKind, root: Option<usize>) -> Self {
        Self { kind, root, operation: None, len: 0 }
    }

    /// Packs all fields but `len` into a word: a byte each for the kind, the operation and the type, and the root in
    /// the upper 32 bits. The root is stored plus 1, so that 0 means "none".
    #[inline(always)]
    fn signature(self) -> u64 {
        let operation = if let Some(operation) = self.operation {
            u16::from_le_bytes(operation.code())
        } else {
            0
        };
        self.kind as u64
            | u64::from(operation) << 8
            | self.root.map_or(0, |root| root as u64 + 1) << 32
    }
}

/// A hash of the current call and of all earlier calls on the communicator. Every step carries its writer's hash, and a
/// reader with a different one reports a mismatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallHash(pub u64);

impl CallHash {
    pub const BITS: u32 = 24;
}

/// A running hash of the calls that a rank has made on one communicator.
///
/// A mismatch in which no rank reads, such as two roots of one broadcast, stays in the hash and is found in the next
/// call. Lengths do not stay in the hash, so a program can continue after a length error.
#[derive(Clone, Copy, Default)]
pub struct History {
    /// The number of the latest call. The first call is number 1.
    pub number: u64,
    /// The hash of the signatures of all calls so far, without their lengths.
    hash: u64,
}

fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl History {
    /// Adds `call` to the history. A neighbourhood call is not added, since a rank without edges may leave it out.
    #[inline(always)]
    pub fn enter(&mut self, call: Call) -> Entry {
        let (number, hash) = (self.number + 1, mix(self.hash, call.signature()));
        if !call.kind.is_neighbourhood() {
            *self = Self { number, hash };
        }
        let check = mix(hash, call.len as u64) >> (u64::BITS - CallHash::BITS);
        let id = number << CallHash::BITS | check;
        let record = CallRecord { id, signature: call.signature(), len: call.len as u64 };
        Entry { kind: call.kind, record }
    }
}

/// The call that a rank is in.
#[derive(Clone, Copy)]
pub struct Entry {
    pub kind: CallKind,
    pub record: CallRecord,
}

impl Entry {
    /// Describes this rank's call and another's, for when this one has room for `expected` bytes and that one has `sent`.
    pub fn describe_lengths(self, expected: usize, sent: &dyn fmt::Display) -> [String; 2] {
        let call = self.record;
        [format!("{call} to receive {expected} bytes"), format!("{call} to send {sent}")]
    }
}

/// A call as it travels to other ranks, which can then name it in an error message.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct CallRecord {
    /// The call's number, shifted above the 24 bits of its [`CallHash`].
    pub id: u64,
    /// The call's kind, operation, type and root, as `Call::signature` packs them.
    pub signature: u64,
    pub len: u64,
}

impl CallRecord {
    pub fn has_number(self, number: u64) -> bool {
        self.id & !self.check().0 == number << CallHash::BITS
    }

    pub fn number(self) -> u64 {
        self.id >> CallHash::BITS
    }

    /// The hash of the call, with its length, and of all before it.
    pub fn check(self) -> CallHash {
        CallHash(self.id & ((1 << CallHash::BITS) - 1))
    }

    /// The fault and the description of another rank's call, `theirs`, whose hash differs from this one's.
    pub fn describe_other(self, theirs: Self) -> (Fault, String) {
        if theirs.number() != self.number() {
            (
                Fault::Call,
                format!("{theirs} in collective {}, where this rank did not", theirs.number()),
            )
        } else if theirs.signature != self.signature {
            (Fault::Call, theirs.to_string())
        } else if theirs.len != self.len {
            (Fault::Length, theirs.to_string())
        } else {
            (Fault::Call, format!("{theirs} after an earlier call that differed"))
        }
    }
}

impl fmt::Display for CallRecord {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, op, datatype, ..] = self.signature.to_le_bytes().map(usize::from);
        write!(out, "{}", CallKind::NAMES.get(kind).unwrap_or(&"a collective"))?;
        let other = Operation::OTHERS.get(usize::from(u8::MAX) - op).map(|name| name.to_string());
        if let Some(name) = Op::ALL.get(op.wrapping_sub(1)).map(|op| format!("{op:?}")).or(other) {
            let of_type = Datatype::ALL.get(datatype).map(|datatype| format!(" of {datatype:?}"));
            write!(out, " ({name} of {} bytes{})", self.len, of_type.unwrap_or_default())?;
        }
        (self.signature >> 32)
            .checked_sub(1)
            .map_or(Ok(()), |root| write!(out, " with root {root}"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn sum(len: usize, root: Option<usize>) -> Call {
        let operation = Some(Operation::Arithmetic(Op::Sum, Some(Datatype::F64)));
        Call { operation, len, ..Call::of(CallKind::Reduce, root) }
    }

    #[test]
    fn calls_that_differ_in_root_or_length_have_different_checks() {
        let checks = |calls: &mut dyn Iterator<Item = Call>| {
            calls
                .map(|call| History::default().enter(call).record.check().0)
                .collect::<HashSet<_>>()
                .len()
        };
        assert_eq!(checks(&mut (0..4096).map(|root| sum(8, Some(root)))), 4096);
        assert_eq!(checks(&mut (0..512).map(|count| sum(8 * count, None))), 512);
    }

    #[test]
    fn a_root_stays_in_the_history_and_a_length_does_not() {
        let next = |call| {
            let mut history = History::default();
            history.enter(call);
            history.enter(Call::of(CallKind::Barrier, None)).record.check()
        };
        assert_eq!(next(sum(8, Some(0))), next(sum(16, Some(0))));
        assert_ne!(next(sum(8, Some(0))), next(sum(8, Some(1))));
    }

    #[test]
    fn a_record_names_its_call() {
        let record = History::default().enter(sum(16, Some(3))).record;
        assert!(record.has_number(1) && !record.has_number(9));
        assert_eq!(record.to_string(), "MPI_Reduce (Sum of 16 bytes of F64) with root 3");
        let call =
            Call { operation: Some(Operation::MinLoc), len: 12, ..Call::of(CallKind::Scan, None) };
        assert_eq!(
            History::default().enter(call).record.to_string(),
            "MPI_Scan (MinLoc of 12 bytes)"
        );
    }
}
