//! What a process publishes beside its address. A choice that two ranks must share rests on these alone.

use std::cmp::Ordering;
use std::sync::atomic::AtomicBool;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What the next publishing is to say. That component may open before the runtime does.
pub static HAS_COLLECTIVES: AtomicBool = AtomicBool::new(false);
/// The same for the osc.
pub static HAS_WINDOWS: AtomicBool = AtomicBool::new(false);

/// How the highest other BTL of a process ranks beside rsamsh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Rival(u8);

impl Rival {
    const EQUAL: Self = Self(1);
    const HIGHER: Self = Self(2);

    /// From the two exclusivities.
    pub fn new(theirs: u32, ours: u32) -> Self {
        match theirs.cmp(&ours) {
            Ordering::Less => Self::default(),
            Ordering::Equal => Self::EQUAL,
            Ordering::Greater => Self::HIGHER,
        }
    }
}

/// Whether a process has rsamsh's PML, and if so whether threads use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct PmlUse(u8);

impl PmlUse {
    pub const OFF: Self = Self(0);
    pub const ONE_THREAD: Self = Self(1);
    pub const THREADS: Self = Self(2);
}

/// They change with the version of the segments' layout.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Facts {
    /// See [`Rival`].
    pub rival: Rival,
    /// Not 0 if it has Open MPI's own BTL for shared memory.
    pub has_stock_btl: u8,
    /// See [`PmlUse`].
    pub pml: PmlUse,
    /// Not 0 if it has rsamsh's coll component.
    pub has_collectives: u8,
    /// Not 0 if it has rsamsh's osc component.
    pub has_windows: u8,
    /// The [hash](shm::Cores::hash) of the cores that it may run on.
    pub cores: [u8; 4],
}

impl Facts {
    /// Whether a pair must leave its traffic to another BTL. ob1 would spread the messages over two that
    /// rank alike, and cannot answer a get over a BTL that only the other rank sends by.
    pub fn has_rival(self, other: Self) -> bool {
        self.rival != other.rival || self.rival == Rival::EQUAL
    }

    /// Whether ob1 would choose rsamsh for this process's messages.
    pub fn is_first_choice(self) -> bool {
        self.rival == Rival::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_stands_aside_together_unless_both_rank_the_btls_alike() {
        let [lower, equal, higher] =
            [1, 2, 3].map(|theirs| Facts { rival: Rival::new(theirs, 2), ..Facts::default() });
        for (one, other, stands_aside) in [
            (lower, lower, false),
            (higher, higher, false),
            (equal, equal, true),
            (lower, equal, true),
            (lower, higher, true),
            (equal, higher, true),
        ] {
            assert_eq!([one.has_rival(other), other.has_rival(one)], [stands_aside; 2]);
        }
    }
}
