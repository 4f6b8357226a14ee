//! Checks an accumulate's operation against its datatype, and chooses between rsamsh's kernels and Open MPI's
//! arithmetic.

use engine::Kind;
use kernels::{Action, Datatype, Op};
use opal::datatype::{Packer, Unpacker};
use opal::reduction::{Basic, Operator};

use super::Window;
use crate::error::{Error, Result};
use crate::operation::{OpenMpiOp, Operation, TargetBuffer};

impl Window {
    /// The general path of an accumulate, which fetches if it has a `result`. `basic` is the predefined type of which
    /// the target's datatype is made. It is `None` for a mix of types, which allows only `MPI_REPLACE` and `MPI_NO_OP`.
    pub fn accumulate(
        &self,
        target: TargetBuffer,
        basic: Option<Basic>,
        operator: Operator,
        input: Packer,
        result: Option<Unpacker>,
    ) -> Result {
        let (op, fetches) = (operator.op(), result.is_some());
        let datatype = match basic {
            Some(basic) => Error::Op.unless(basic.allows(operator)).map(|()| basic.datatype()),
            None => Error::Type
                .unless(matches!(op, Some(Op::Read | Op::Write)))
                .map(|()| Some(Datatype::U8)),
        }?;
        Error::Op.unless(fetches || op != Some(Op::Read))?;
        // A type with no kernel is replaced and read as bytes. For its other operations `action` only tells which
        // buffers the call has.
        let action = Action {
            op: op.unwrap_or(Op::Max),
            datatype: datatype.unwrap_or(Datatype::U8),
            fetches,
        };
        let operation = Operation {
            kind: Kind::Vector(action),
            input,
            result: result.unwrap_or(Unpacker::NONE),
            compare: None,
        };
        match basic.filter(|_| datatype.is_none()) {
            None => self.issue(target, operation),
            Some(basic) => {
                self.accumulate_at_origin(target, OpenMpiOp { basic, operator }, operation)
            }
        }
    }
}
