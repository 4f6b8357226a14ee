//! What all ranks must agree on in a collective, in a form that costs a short call next to nothing to compare.

use std::fmt;

use kernels::{Action, Datatype, Op};

macro_rules! kinds {
    ($($kind:ident),*) => {
        /// A collective of MPI's.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Kind {
            $($kind),*
        }

        impl Kind {
            const NAMES: &[&str] = &[$(concat!("MPI_", stringify!($kind))),*];
        }
    };
}

kinds!(
    Barrier, Bcast, Reduce, Allreduce, Gather, Gatherv, Scatter, Scatterv, Allgather, Allgatherv,
    Alltoall, Alltoallv
);

impl Kind {
    #[inline(always)]
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether a rank may receive less than it has room for. Programs count on that where Open MPI's own algorithms are
    /// plain messages, and no rank gets a wrong value by it.
    pub fn allows_short(self) -> bool {
        matches!(self, Self::Gatherv | Self::Scatterv | Self::Alltoallv)
    }
}

/// One rank's call.
#[derive(Clone, Copy)]
pub struct Call {
    pub kind: Kind,
    pub root: Option<usize>,
    pub action: Option<Action>,
    /// The bytes of a reduction. Those of the other calls are compared as they arrive.
    pub len: usize,
}

impl Call {
    #[inline(always)]
    pub fn of(kind: Kind, root: Option<usize>) -> Self {
        Self { kind, root, action: None, len: 0 }
    }

    /// All but the length: a byte each for the kind, the operation and the type, and the root in the upper half. Those
    /// that may be absent count from 1.
    #[inline(always)]
    fn signature(self) -> u64 {
        let action =
            self.action.map_or(0, |action| (action.op as u64 + 1) | (action.datatype as u64) << 8);
        self.kind as u64 | action << 8 | self.root.map_or(0, |root| root as u64 + 1) << 32
    }
}

/// A hash of a call and of all before it, which every step carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Check(pub u64);

impl Check {
    pub const BITS: u32 = 24;
}

/// The calls that a rank has made on one communicator. A mismatch in which nobody reads, as between two roots of a
/// broadcast, stays in the hash and shows in the next call. Lengths do not stay, so a program can go on after that error.
#[derive(Clone, Copy, Default)]
pub struct History {
    /// That of the latest call, from 1.
    pub number: u64,
    hash: u64,
    pub check: Check,
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl History {
    #[inline(always)]
    pub fn after(self, call: Call) -> (Self, Record) {
        let (number, hash) = (self.number + 1, mix(self.hash, call.signature()));
        let check = Check(mix(hash, call.len as u64) >> (u64::BITS - Check::BITS));
        (
            Self { number, hash, check },
            Record([number << Check::BITS | check.0, call.signature(), call.len as u64]),
        )
    }
}

/// A call as a board tells of it: its number with its check, its signature, and its length.
#[derive(Clone, Copy)]
pub struct Record(pub [u64; 3]);

impl Record {
    pub fn is_of(self, number: u64) -> bool {
        self.0[0] & !self.check().0 == number << Check::BITS
    }

    pub fn check(self) -> Check {
        Check(self.0[0] & ((1 << Check::BITS) - 1))
    }

    pub fn is_alike_but_for_length(self, other: Self) -> bool {
        self.0[1] == other.0[1]
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, op, datatype, ..] = self.0[1].to_le_bytes().map(usize::from);
        write!(out, "{}", Kind::NAMES.get(kind).unwrap_or(&"a collective"))?;
        if let Some((op, datatype)) =
            Op::ALL.get(op.wrapping_sub(1)).zip(Datatype::ALL.get(datatype))
        {
            write!(out, " ({op:?} of {} bytes of {datatype:?})", self.0[2])?;
        }
        (self.0[1] >> 32).checked_sub(1).map_or(Ok(()), |root| write!(out, " with root {root}"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn sum(len: usize, root: Option<usize>) -> Call {
        let action = Some(Action { op: Op::Sum, datatype: Datatype::F64, fetches: false });
        Call { action, len, ..Call::of(Kind::Reduce, root) }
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
        let next =
            |call| History::default().after(call).0.after(Call::of(Kind::Barrier, None)).0.check;
        assert_eq!(next(sum(8, Some(0))), next(sum(16, Some(0))));
        assert_ne!(next(sum(8, Some(0))), next(sum(8, Some(1))));
    }

    #[test]
    fn a_record_names_its_call() {
        let record = History::default().after(sum(16, Some(3))).1;
        assert!(record.is_of(1) && !record.is_of(9));
        assert_eq!(record.to_string(), "MPI_Reduce (Sum of 16 bytes of F64) with root 3");
    }
}
