//! Finds the kernel of rsamsh's for a reduction.

use kernels::{Action, Datatype, Float16Action, LocationAction, Op};
use shm::{Sink, Source};

use super::basic::Basic;
use super::operator::Operator;

/// rsamsh's own arithmetic for a predefined operation on a predefined type.
#[derive(Clone, Copy)]
pub enum Kernel {
    Common(Action),
    Float16(Float16Action),
    Location(LocationAction),
}

impl Kernel {
    #[inline(always)]
    pub fn find(operator: Operator, basic: Basic) -> Option<Self> {
        let op = operator
            .op()
            .filter(|op| basic.allows(operator) && !matches!(op, Op::Read | Op::Write))?;
        match basic.datatype() {
            Some(datatype) => Some(Self::Common(Action { op, datatype, fetches: false })),
            None => Float16Action::new(op).filter(|_| basic.is_float16()).map(Self::Float16),
        }
    }

    /// The kernel for `MPI_MINLOC` or `MPI_MAXLOC` on one of C's pairs. Unlike those of [`Self::find`], its elements are
    /// shorter than those in the program's arrays, which have padding.
    #[inline(never)]
    pub fn find_location(operator: Operator, basic: Basic) -> Option<Self> {
        let value =
            basic.value_of_pair().filter(|_| operator.op().is_none() && basic.allows(operator))?;
        LocationAction::new(value, operator.is_minloc()).map(Self::Location)
    }

    /// The type of the elements, if atomics know it too.
    pub fn datatype(self) -> Option<Datatype> {
        if let Self::Common(action) = self { Some(action.datatype) } else { None }
    }

    /// The size of an element in bytes.
    #[inline(always)]
    pub fn unit(self) -> usize {
        match self {
            Self::Common(action) => action.datatype.size(),
            Self::Float16(_) => size_of::<u16>(),
            Self::Location(action) => action.unit(),
        }
    }

    /// Stores `old op operands` in `cells`. Either input may be `cells` itself.
    #[inline(always)]
    pub fn combine(self, cells: Sink<'_>, old: Source<'_>, operands: Source<'_>) {
        match self {
            Self::Common(action) => action
                .combine(cells, old, operands)
                .expect("an operation that MPI defines for a type has no kernel"),
            Self::Float16(action) => action.combine(cells, old, operands),
            Self::Location(action) => action.combine(cells, old, operands),
        }
    }
}
