//! The one operation that schedules need for their own purposes.

use shm::{Sink, Source};

use crate::data::Combine;

/// The bitwise or of bytes.
#[derive(Clone, Copy)]
pub struct Union;

impl Combine for Union {
    fn unit(&self) -> usize {
        1
    }

    fn is_commutative(&self) -> bool {
        true
    }

    fn is_plain(&self) -> bool {
        true
    }

    fn combine(&self, cells: Sink<'_>, left: Source<'_>, right: Source<'_>) {
        use kernels::{Action, Datatype, Op};
        let action = Action { op: Op::BitOr, datatype: Datatype::U8, fetches: false };
        action.combine(cells, left, right).expect("bytes have a bitwise or");
    }
}
