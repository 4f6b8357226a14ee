//! What a process publishes in the modex beside its address. A choice that two ranks must make alike rests on these
//! facts alone, since both can read them.

use std::cmp::Ordering;
use std::sync::atomic::AtomicBool;

use status::{Place, Process};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Whether rsamsh's coll component is open, for the next publishing of the facts. It is a static because that component
/// may open before the runtime does.
pub static HAS_COLLECTIVES: AtomicBool = AtomicBool::new(false);
/// Whether rsamsh's osc component is open, which is a static for the same reason as [`HAS_COLLECTIVES`].
pub static HAS_WINDOWS: AtomicBool = AtomicBool::new(false);

/// Whether the highest exclusivity among a process's other BTLs is below rsamsh's, equal to it or above it. ob1 sends
/// by the highest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Rival(u8);

impl Rival {
    const EQUAL: Self = Self(1);
    const HIGHER: Self = Self(2);

    /// Compares the other BTLs' highest exclusivity, `theirs`, with rsamsh's.
    pub fn new(theirs: u32, ours: u32) -> Self {
        match theirs.cmp(&ours) {
            Ordering::Less => Self::default(),
            Ordering::Equal => Self::EQUAL,
            Ordering::Greater => Self::HIGHER,
        }
    }
}

/// What a process publishes about itself. Peers read it as bytes, so a change needs a new version of the segments'
/// layout.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Facts {
    /// How the process's other BTLs rank beside rsamsh.
    pub rival: Rival,
    /// Not 0 if the process has Open MPI's own BTL for shared memory, to which a pair can fall back.
    pub has_stock_btl: u8,
    /// Not 0 if the process has rsamsh's PML.
    pub has_pml: u8,
    /// Not 0 if that PML is above one that uses no BTL, so that it does not matter how the BTLs rank.
    pub bypasses_btls: u8,
    /// Not 0 if the process has rsamsh's coll component. A team needs that of all its ranks.
    pub has_collectives: u8,
    /// Not 0 if the process has rsamsh's osc component. A window needs that of all its ranks.
    pub has_windows: u8,
    /// Not 0 if the process has rsamsh's part component. A partitioned transfer needs that at both ends.
    pub has_partitions: u8,
    /// Not 0 if the process is profiled, and so sends its figures to the first rank at the end.
    pub has_profile: u8,
    /// The process's id and the descriptor of its status file, or zeros.
    pub status_file: [[u8; 4]; 2],
    /// The [hash](shm::Cores::hash) of the cores that the process may run on, by which ranks count how many share
    /// theirs.
    pub cores: [u8; 4],
    /// The process's [host and its place there](opal::process::placement), if it has the coll component. From these the
    /// ranks of a communicator work out their teams and trees without a message.
    pub placement: [[u8; 4]; 4],
}

impl Facts {
    /// Where the process has its status file, if it has one and is on this host.
    pub fn status_file(self) -> Option<Place> {
        let [process, descriptor] = self.status_file.map(u32::from_ne_bytes);
        (process != 0).then_some(Place { process: Process(process), descriptor: descriptor as i32 })
    }

    /// Whether two processes must leave their traffic to another BTL. ob1 would spread the messages over two BTLs of
    /// equal exclusivity, and cannot answer a get over a BTL that only the other process sends by.
    pub fn has_rival(self, other: Self) -> bool {
        self.rival != other.rival || self.rival == Rival::EQUAL
    }

    /// Whether neither of two processes sends its messages through a BTL.
    pub fn both_bypass_btls(self, other: Self) -> bool {
        self.bypasses_btls != 0 && other.bypasses_btls != 0
    }

    /// What holds of the facts that `other` has published. Above a PML that uses no BTL, a process without rsamsh's PML
    /// has no other component either, which it learns too late to publish.
    pub fn judge(self, other: Self) -> Self {
        if self.bypasses_btls != 0 && other.has_pml == 0 {
            Self { has_windows: 0, has_partitions: 0, ..other }
        } else {
            other
        }
    }

    /// Whether ob1 would choose rsamsh for this process's messages, because no other BTL ranks as high.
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
