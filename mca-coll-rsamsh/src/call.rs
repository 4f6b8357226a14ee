//! Detects ranks that make different collective calls. Each call is reduced to a 24-bit hash that travels in every
//! step's header, so a reader compares it without an extra load.

use std::fmt;

use kernels::{Action, Datatype, Op};

/// Defines [`CallKind`] and the MPI name of each variant from one list, so that the two stay in the same order.
macro_rules! kinds {
    ($($kind:ident),*) => {
        /// Which MPI collective a rank has called.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum CallKind {
            $($kind),*
        }

        impl CallKind {
            const NAMES: &[&str] = &[$(concat!("MPI_", stringify!($kind))),*];
        }
    };
}

kinds!(
    Barrier, Bcast, Reduce, Allreduce, Gather, Gatherv, Scatter, Scatterv, Allgather, Allgatherv,
    Alltoall, Alltoallv
);

impl CallKind {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether a rank may receive fewer bytes than its receive count names. Open MPI runs these three calls as plain
    /// messages, which allow that, and programs rely on it.
    pub fn allows_short(self) -> bool {
        matches!(self, Self::Gatherv | Self::Scatterv | Self::Alltoallv)
    }
}

/// The arguments of a collective call that all ranks must give alike.
#[derive(Clone, Copy)]
pub struct Call {
    pub kind: CallKind,
    pub root: Option<usize>,
    /// The operation and element type, if the call is a reduction.
    pub action: Option<Action>,
    /// A reduction's length in bytes. It is 0 for the other calls, whose lengths are compared as the data arrives.
    pub len: usize,
}

impl Call {
    pub fn of(kind: CallKind, root: Option<usize>) -> Self {
        Self { kind, root, action: None, len: 0 }
    }

    /// Packs all fields but `len` into a word: a byte each for the kind, the operation and the type, and the root in
    /// the upper 32 bits. The operation and the root are stored plus 1, so that 0 means "none".
    fn signature(self) -> u64 {
        let action =
            self.action.map_or(0, |action| (action.op as u64 + 1) | (action.datatype as u64) << 8);
        self.kind as u64 | action << 8 | self.root.map_or(0, |root| root as u64 + 1) << 32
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
    /// `hash` mixed with the latest call's length, as that call's steps carry it.
    pub check: CallHash,
}

fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl History {
    /// Returns the history with `call` added, and the record of that call for the board.
    #[inline(always)]
    pub fn after(self, call: Call) -> (Self, CallRecord) {
        let (number, hash) = (self.number + 1, mix(self.hash, call.signature()));
        let check = CallHash(mix(hash, call.len as u64) >> (u64::BITS - CallHash::BITS));
        (
            Self { number, hash, check },
            CallRecord {
                id: number << CallHash::BITS | check.0,
                signature: call.signature(),
                len: call.len as u64,
            },
        )
    }
}

/// A call as it is stored on a board, from which another rank can name it in an error message.
#[derive(Clone, Copy)]
pub struct CallRecord {
    /// The call's number, shifted above the 24 bits of its [`CallHash`].
    pub id: u64,
    /// The call's kind, operation, type and root, as [`Call::signature`] packs them.
    pub signature: u64,
    pub len: u64,
}

impl CallRecord {
    pub fn has_number(self, number: u64) -> bool {
        self.id & !self.check().0 == number << CallHash::BITS
    }

    pub fn check(self) -> CallHash {
        CallHash(self.id & ((1 << CallHash::BITS) - 1))
    }
}

impl fmt::Display for CallRecord {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, op, datatype, ..] = self.signature.to_le_bytes().map(usize::from);
        write!(out, "{}", CallKind::NAMES.get(kind).unwrap_or(&"a collective"))?;
        if let Some((op, datatype)) =
            Op::ALL.get(op.wrapping_sub(1)).zip(Datatype::ALL.get(datatype))
        {
            write!(out, " ({op:?} of {} bytes of {datatype:?})", self.len)?;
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
        let action = Some(Action { op: Op::Sum, datatype: Datatype::F64, fetches: false });
        Call { action, len, ..Call::of(CallKind::Reduce, root) }
    }

    #[test]
    fn calls_that_differ_in_root_or_length_have_different_checks() {
        let checks = |calls: &mut dyn Iterator<Item = Call>| {
            calls.map(|call| History::default().after(call).0.check.0).collect::<HashSet<_>>().len()
        };
        assert_eq!(checks(&mut (0..4096).map(|root| sum(8, Some(root)))), 4096);
        assert_eq!(checks(&mut (0..512).map(|count| sum(8 * count, None))), 512);
    }

    #[test]
    fn a_root_stays_in_the_history_and_a_length_does_not() {
        let next = |call| {
            History::default().after(call).0.after(Call::of(CallKind::Barrier, None)).0.check
        };
        assert_eq!(next(sum(8, Some(0))), next(sum(16, Some(0))));
        assert_ne!(next(sum(8, Some(0))), next(sum(8, Some(1))));
    }

    #[test]
    fn a_record_names_its_call() {
        let record = History::default().after(sum(16, Some(3))).1;
        assert!(record.has_number(1) && !record.has_number(9));
        assert_eq!(record.to_string(), "MPI_Reduce (Sum of 16 bytes of F64) with root 3");
    }
}
