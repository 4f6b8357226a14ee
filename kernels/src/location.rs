//! `MPI_MINLOC` and `MPI_MAXLOC` on packed pairs of a value and an `int`, without C's padding between them.

use shm::{Sink, Source};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned};

use crate::datatype::Datatype;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes, Unaligned)]
#[repr(C, packed)]
struct Pair<T> {
    value: T,
    index: i32,
}

/// The search for the least or the greatest value, and for the lowest index that has it.
#[derive(Clone, Copy)]
pub struct LocationAction {
    datatype: Datatype,
    is_minimum: bool,
}

impl LocationAction {
    /// The action for values of `datatype`, if it has a kernel.
    pub fn new(datatype: Datatype, is_minimum: bool) -> Option<Self> {
        use Datatype::*;
        matches!(datatype, I16 | I32 | I64 | F32 | F64).then_some(Self { datatype, is_minimum })
    }

    /// The packed size of a pair in bytes.
    pub fn unit(self) -> usize {
        self.datatype.size() + size_of::<i32>()
    }

    /// Stores the better of each two pairs in `cells`. Either input may be `cells` itself.
    pub fn combine(self, cells: Sink<'_>, left: Source<'_>, right: Source<'_>) {
        let combine = match self.datatype {
            Datatype::I16 => by_pairs::<i16>,
            Datatype::I32 => by_pairs::<i32>,
            Datatype::I64 => by_pairs::<i64>,
            Datatype::F32 => by_pairs::<f32>,
            _ => by_pairs::<f64>,
        };
        combine(cells, left, right, self.is_minimum);
    }
}

/// As in Open MPI, the right value stays if the two are equal or not ordered.
fn by_pairs<T>(mut cells: Sink<'_>, mut left: Source<'_>, mut right: Source<'_>, is_minimum: bool)
where
    T: Copy + PartialOrd + FromBytes + Immutable + IntoBytes,
{
    while let Some((one, other)) = left.take::<Pair<T>>().zip(right.take::<Pair<T>>()) {
        let (first, second) = (one.value, other.value);
        let is_left = if is_minimum { first < second } else { first > second };
        let tied = if first == second { one.index.min(other.index) } else { other.index };
        cells.put_value(&if is_left { one } else { Pair { value: second, index: tied } });
    }
}
