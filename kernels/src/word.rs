//! An atomic on one element of four or eight bytes. It uses the processor's own instructions, so it is
//! also atomic against other threads and against the program's own atomics.

use std::sync::atomic::Ordering::SeqCst;

use shm::{Sink, Source};
use zerocopy::IntoBytes;

use crate::action::Action;
use crate::datatype::Datatype;
use crate::error::Error;
use crate::matrix::Old;
use crate::op::Op;

/// Where the `len` low bytes of a word lie.
#[inline(always)]
fn low(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "big") { 8 - len..8 } else { 0..len }
}

/// Its values are the bits of the element, in the low bytes if it has fewer than eight.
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

    /// The bits of the element in `bytes`, which are at most eight.
    #[inline(always)]
    pub fn bits(bytes: Source<'_>) -> u64 {
        let mut bits = 0;
        Sink::from(&mut u64::as_mut_bytes(&mut bits)[low(bytes.len())]).put(bytes);
        bits
    }

    /// Runs `with` on the bytes of the element that has these `bits`.
    #[inline(always)]
    pub fn with_bytes<T>(self, bits: u64, with: impl FnOnce(Source<'_>) -> T) -> T {
        with(bits.as_bytes()[low(self.size())].into())
    }

    /// Applies the operation to `bytes`, and returns what it fetches, or 0.
    #[inline]
    pub fn apply(self, mut bytes: Sink<'_>) -> Result<u64, Error> {
        let Action { op, datatype, fetches } = self.action;
        macro_rules! on {
            ($word:expr, $int:ty, $integers:pat) => {{
                let word = $word.ok_or(Error::Misaligned)?;
                let (operand, compare) = (self.operand as $int, self.compare as $int);
                let (Ok(old) | Err(old)) = match (op, datatype) {
                    (Op::Sum, $integers) => Ok(word.fetch_add(operand, SeqCst)),
                    (Op::SwapIfEq, $integers) => {
                        word.compare_exchange(compare, operand, SeqCst, SeqCst)
                    }
                    _ => {
                        let kernel = datatype.kernel(op).ok_or(Error::Unsupported)?;
                        word.fetch_update(SeqCst, SeqCst, |mut value| {
                            let input = [operand.as_bytes().into(), compare.as_bytes().into()];
                            kernel(
                                value.as_mut_bytes().into(),
                                &(0..size_of::<$int>()).into(),
                                &input,
                                Old::InCells,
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
            _ => return Err(Error::Unsupported),
        };
        Ok(if fetches { old } else { 0 })
    }
}
