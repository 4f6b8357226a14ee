//! An atomic on one element of 4 or 8 bytes. It uses the processor's atomic instructions, so it needs no lock and is
//! also atomic against the program's own atomics.

use std::sync::atomic::Ordering::SeqCst;

use shm::{Sink, Source};
use zerocopy::IntoBytes;

use crate::action::Action;
use crate::datatype::Datatype;
use crate::error::Error;
use crate::loops::{self, Old};
use crate::op::Op;

/// The positions of the `len` least significant bytes of a `u64` in memory.
#[inline]
fn low(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "big") { 8 - len..8 } else { 0..len }
}

/// An atomic on one element, with its arguments. Each argument is the element's bits, in the low bytes of a `u64`.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    /// The operation and the element's type.
    pub action: Action,
    /// The bits of the operand.
    pub operand: u64,
    /// The bits of the compare value or mask. Operations that compare nothing ignore it.
    pub compare: u64,
}

impl Word {
    /// Whether the processor has atomics for `datatype`: it must have 4 or 8 bytes, and be aligned to its size.
    #[inline]
    pub fn suits(datatype: Datatype) -> bool {
        matches!((datatype.size(), datatype.alignment()), (4, 4) | (8, 8))
    }

    /// The size of the element in bytes.
    #[inline]
    pub fn size(self) -> usize {
        self.action.datatype.size()
    }

    /// Reads an element of at most 8 `bytes` into the low bytes of a `u64`.
    #[inline(always)]
    pub fn bits(bytes: Source<'_>) -> u64 {
        let mut bits = 0;
        Sink::from(&mut u64::as_mut_bytes(&mut bits)[low(bytes.len())]).put(bytes);
        bits
    }

    /// Runs `with` on the element's bytes, which are the low bytes of `bits`. It is the reverse of [`Self::bits`].
    #[inline(always)]
    pub fn with_bytes<T>(self, bits: u64, with: impl FnOnce(Source<'_>) -> T) -> T {
        with(bits.as_bytes()[low(self.size())].into())
    }

    /// Applies the operation atomically to the element in `bytes`. Returns its old bits if the action fetches, or else
    /// 0.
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
                    // Any other operation runs its kernel on a copy, in a compare-and-swap loop.
                    _ => {
                        let kernel = datatype.kernel(op).ok_or(Error::Unsupported)?;
                        word.fetch_update(SeqCst, SeqCst, |mut value| {
                            let input = [operand.as_bytes().into(), compare.as_bytes().into()];
                            loops::run(kernel, value.as_mut_bytes().into(), input, Old::InCells);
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
