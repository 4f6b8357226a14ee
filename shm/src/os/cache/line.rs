//! The size of a cache line, and a loop over the lines of a buffer.

use crate::os::bytes::Source;

/// The size of a cache line in bytes.
pub const LINE: usize = 64;

/// Calls `hint`, such as a prefetch, with the address of every cache line that holds some of `bytes`.
#[inline(always)]
pub fn for_lines(bytes: Source<'_>, hint: impl Fn(*const u8)) {
    let (mut line, end) =
        (bytes.as_ptr().map_addr(|at| at & !(LINE - 1)), bytes.as_ptr().wrapping_add(bytes.len()));
    while line < end {
        hint(line);
        line = line.wrapping_add(LINE);
    }
}
