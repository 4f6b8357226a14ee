//! An atomic on one element of four or eight bytes. It uses the processor's own instructions, so it is
//! also atomic against other threads and against the program's own atomics.

use std::sync::atomic::Ordering::SeqCst;

use shm::{Sink, Source};
use zerocopy::IntoBytes;

use super::action::Action;
use super::datatype::Datatype;
use super::op::Op;
use crate::fault::Fault;

/// Its values are the bits of the element, in the low half if it has four bytes.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    /// What to do.
    pub action: Action,
    /// With which value.
    pub operand: u64,
    /// What a comparing operation compares with.
    pub compare: u64,
}

impl Word {
    /// Whether an element of this type can be one.
    #[inline(always)]
    pub fn suits(datatype: Datatype) -> bool {
        matches!((datatype.size(), datatype.alignment()), (4, 4) | (8, 8))
    }

    /// The element's size.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.action.datatype.size()
    }

    /// The bits of the element in `bytes`.
    #[inline]
    pub fn bits(mut bytes: Source<'_>) -> u64 {
        bytes.take().or_else(|| bytes.take::<u32>().map(u64::from)).unwrap_or(0)
    }

    /// Runs `with` on the bytes of the element that has these `bits`.
    #[inline(always)]
    pub(crate) fn with_bytes<T>(self, bits: u64, with: impl FnOnce(Source<'_>) -> T) -> T {
        if self.size() == 4 {
            with((bits as u32).as_bytes().into())
        } else {
            with(bits.as_bytes().into())
        }
    }

    /// Applies the operation to `bytes`, and returns what it fetches, or 0.
    #[inline]
    pub(crate) fn apply(self, mut bytes: Sink<'_>) -> Result<u64, Fault> {
        let Action { op, datatype, fetches } = self.action;
        macro_rules! on {
            ($word:expr, $int:ty, $integers:pat) => {{
                let word = $word.ok_or(Fault::Misaligned)?;
                let (operand, compare) = (self.operand as $int, self.compare as $int);
                let (Ok(old) | Err(old)) = match (op, datatype) {
                    (Op::Sum, $integers) => Ok(word.fetch_add(operand, SeqCst)),
                    (Op::SwapIfEq, $integers) => {
                        word.compare_exchange(compare, operand, SeqCst, SeqCst)
                    }
                    _ => {
                        let kernel = datatype.kernel(op).ok_or(Fault::Unsupported)?;
                        word.fetch_update(SeqCst, SeqCst, |mut value| {
                            kernel(
                                value.as_mut_bytes().into(),
                                operand.as_bytes().into(),
                                compare.as_bytes().into(),
                            );
                            (op != Op::Read).then_some(value)
                        })
                    }
                };
                old
            }};
        }
        let old = match self.size() {
            4 => on!(bytes.as_atomic_u32(), u32, Datatype::I32 | Datatype::U32).into(),
            8 => on!(bytes.as_atomic_u64(), u64, Datatype::I64 | Datatype::U64),
            _ => return Err(Fault::Unsupported),
        };
        Ok(if fetches { old } else { 0 })
    }
}
