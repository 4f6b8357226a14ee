//! Atomic operations on integers. They use the processor's own, so they are also atomic against
//! other threads and against the program's own atomics.

use std::sync::atomic::Ordering::SeqCst;

use shm::Sink;
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

use crate::Error;

/// What to do to the value at the target. Logical operations leave 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Immutable, IntoBytes, TryFromBytes)]
#[repr(u32)]
pub enum Operation {
    /// Add, wrapping round.
    Add,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// Logical and.
    LogicalAnd,
    /// Logical or.
    LogicalOr,
    /// Logical exclusive or.
    LogicalXor,
    /// Replace.
    Swap,
    /// Replace if the value equals [`Atomic::compare`].
    CompareSwap,
}

/// The size of the integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Immutable, IntoBytes, TryFromBytes)]
#[repr(u32)]
pub enum Width {
    /// 32 bits: only the low half of the operands counts.
    Four = 4,
    /// 64 bits.
    Eight = 8,
}

/// One atomic operation.
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, TryFromBytes)]
#[repr(C)]
pub struct Atomic {
    /// What to do.
    pub operation: Operation,
    /// To how many bytes.
    pub width: Width,
    /// With which value.
    pub operand: u64,
    /// What [`Operation::CompareSwap`] expects to find.
    pub compare: u64,
}

impl Atomic {
    /// Applies the operation to `bytes`, and returns their old value.
    #[inline]
    pub(crate) fn apply(self, mut bytes: Sink<'_>) -> Result<u64, Error> {
        macro_rules! on {
            ($word:expr, $int:ty) => {{
                let word = $word.ok_or(Error::Misaligned)?;
                let operand = self.operand as $int;
                let logical = |combine: fn(bool, bool) -> bool| {
                    let new = |old| Some(<$int>::from(combine(old != 0, operand != 0)));
                    word.fetch_update(SeqCst, SeqCst, new)
                };
                let (Ok(old) | Err(old)) = match self.operation {
                    Operation::Add => Ok(word.fetch_add(operand, SeqCst)),
                    Operation::And => Ok(word.fetch_and(operand, SeqCst)),
                    Operation::Or => Ok(word.fetch_or(operand, SeqCst)),
                    Operation::Xor => Ok(word.fetch_xor(operand, SeqCst)),
                    Operation::LogicalAnd => logical(|a, b| a & b),
                    Operation::LogicalOr => logical(|a, b| a | b),
                    Operation::LogicalXor => logical(|a, b| a ^ b),
                    Operation::Swap => Ok(word.swap(operand, SeqCst)),
                    Operation::CompareSwap => {
                        word.compare_exchange(self.compare as $int, operand, SeqCst, SeqCst)
                    }
                };
                old
            }};
        }
        Ok(match self.width {
            Width::Four => on!(bytes.as_atomic_u32(), u32).into(),
            Width::Eight => on!(bytes.as_atomic_u64(), u64),
        })
    }

    /// Stores a fetched value in as many bytes of `result` as the operation is wide.
    #[inline]
    pub(crate) fn store(self, old: u64, result: &mut Sink<'_>) {
        match self.width {
            Width::Four => result.put_value(&(old as u32)),
            Width::Eight => result.put_value(&old),
        }
    }
}
