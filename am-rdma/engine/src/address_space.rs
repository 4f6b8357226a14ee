//! Operations on plain addresses, between processes that trust each other.
#![allow(unsafe_code)]

use std::ops::Range;

use kernels::{Action, Word};
use shm::{Exposed, LINE, Layout, Region, RemoteSink, Scattered, Sink, Source, SpinLock, Words};

use crate::fault::Fault;
use crate::host::Host;
use crate::place::{Extent, Key, Location, Rights};
use crate::task::{Exposure, Kind, Request, Task};

/// One region that is the whole process, by virtual address. A key that is not 0 is the address of a cache line that
/// starts with a [`SpinLock`], which is held while bytes are changed.
pub struct AddressSpace(());

impl AddressSpace {
    /// # Safety
    /// Every request that a peer makes must name memory that is valid for it, here and at the peer, and that no Rust
    /// reference covers, until the request has completed.
    pub unsafe fn trusting_peers() -> Self {
        Self(())
    }

    #[inline(always)]
    fn locate(Extent { start, len }: Extent, offset: usize) -> Result<*mut u8, Fault> {
        is_valid(start.key).then_some(()).ok_or(Fault::Key)?;
        let start = usize::try_from(start.address).ok().filter(|at| at.checked_add(len).is_some());
        start.map(|at| std::ptr::with_exposed_provenance_mut(at + offset)).ok_or(Fault::Bounds)
    }
}

#[inline(always)]
fn is_valid(key: Key) -> bool {
    key.to_bits().is_multiple_of(LINE as u64)
}

/// The line that starts with the lock that `key` names, if it names one. A request with a wrong key fails later.
#[inline(always)]
fn lock_line(key: Key) -> Option<Words> {
    let address = key.to_bits() as usize;
    // SAFETY: whoever made the `AddressSpace` vouched for the addresses that peers name.
    let line = || unsafe { Region::unowned(std::ptr::with_exposed_provenance_mut(address), LINE) };
    (address != 0 && is_valid(key)).then(|| line().into_words())
}

impl Host for AddressSpace {
    const NEEDS_ALIGNMENT: bool = false;

    #[inline(always)]
    fn read<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        with: impl FnOnce(Source<'_>) -> T,
    ) -> Result<T, Fault> {
        let start = Self::locate(whole, range.start)?;
        // SAFETY: whoever made this region vouched for the addresses that peers name.
        Ok(with(unsafe { Source::from_raw(start, range.len()) }))
    }

    #[inline(always)]
    fn write<T>(
        &mut self,
        whole: Extent,
        range: Range<usize>,
        _: Rights,
        with: impl FnOnce(Sink<'_>) -> T,
    ) -> Result<T, Fault> {
        let start = Self::locate(whole, range.start)?;
        // SAFETY: whoever made this region vouched for the addresses that peers name.
        Ok(with(unsafe { Sink::from_raw(start, range.len()) }))
    }

    #[inline(always)]
    fn try_lock(&mut self, key: Key) -> bool {
        lock_line(key).is_none_or(|line| SpinLock(&line, 0).try_lock())
    }

    #[inline(always)]
    fn unlock(&mut self, key: Key) {
        lock_line(key).inspect(|line| SpinLock(line, 0).unlock());
    }

    fn expose(&mut self, whole: Extent, is_put: bool) -> Option<Exposed> {
        let start = Self::locate(whole, 0).ok()?;
        // SAFETY: whoever made this region vouched for the addresses until the request has completed.
        Some(unsafe {
            match is_put {
                true => Exposed::Incoming(Sink::from_raw(start, whole.len)),
                false => Exposed::Outgoing(Source::from_raw(start, whole.len)),
            }
        })
    }

    fn at_origin(&self, address: u64, len: usize) -> Option<RemoteSink> {
        // SAFETY: whoever made this region vouched for the addresses that peers name.
        Some(unsafe { RemoteSink::new(address, len) })
    }
}

/// What to do at an address. Local bytes are in use until the operation completes.
pub enum Work {
    /// Write these bytes there.
    Put(Source<'static>),
    /// Fill these bytes from there.
    Get(Sink<'static>),
    /// Apply an atomic there, and store what it fetches at the front of the sink. An element that the
    /// processor has no atomic for, by its type or its address, is atomic only among the target's requests.
    Atomic(Word, Sink<'static>),
    /// Apply an atomic that compares nothing to as many elements as there are operands, or if it only reads, as
    /// the sink takes.
    Vector(Action, Source<'static>, Sink<'static>),
    /// Do that or a put or a get, where some bytes have gaps.
    Strided(Box<Strided>),
}

/// Work on bytes with gaps.
pub struct Strided {
    /// A put, a get, or a vector that compares nothing.
    pub kind: Kind,
    /// Where the bytes lie from the address on.
    pub remote: Layout,
    /// What it carries, if anything.
    pub input: Input,
    /// What takes the bytes that come back, if any do.
    pub output: Option<Scattered>,
}

/// Bytes in one piece.
pub enum Input {
    /// Those of the caller.
    InPlace(Source<'static>),
    /// A copy.
    Packed(Vec<u8>),
}

/// An operation on a peer's [`AddressSpace`].
pub struct Trusted<T> {
    start: Location,
    work: Work,
    /// It is an atomic that the processor has.
    is_word: bool,
    /// What comes back when it has completed.
    pub token: T,
}

impl<T> Trusted<T> {
    /// # Safety
    /// The peer that it is started for must allow `work` at `address` until it has completed.
    #[inline(always)]
    pub unsafe fn new(address: u64, work: Work, token: T) -> Self {
        // SAFETY: the caller's promise, and it names no lock.
        unsafe { Self::under_lock(0, address, work, token) }
    }

    /// An atomic that the target does with a lock held, a part at a time.
    ///
    /// # Safety
    /// As for [`Self::new`], and the peer must have such a lock as [`AddressSpace`] describes at `lock`, unless that is 0.
    #[inline(always)]
    pub unsafe fn under_lock(lock: u64, address: u64, work: Work, token: T) -> Self {
        let is_word = matches!(work, Work::Atomic(word, _)
            if Word::suits(word.action.datatype) && address & (word.size() as u64 - 1) == 0);
        Self { start: Location { key: Key::from_bits(lock), address }, work, is_word, token }
    }
}

impl<T> Task for Trusted<T> {
    type Done = T;

    #[inline(always)]
    fn request(&self) -> Request {
        let (kind, len) = match &self.work {
            Work::Put(source) => (Kind::Put, source.len()),
            Work::Get(sink) => (Kind::Get, sink.len()),
            Work::Atomic(word, _) if self.is_word => (Kind::Word(*word), word.size()),
            Work::Atomic(word, _) => (Kind::Vector(word.action), word.size()),
            Work::Vector(action, operands, old) => {
                (Kind::Vector(*action), operands.len().max(old.len()))
            }
            Work::Strided(strided) => (strided.kind, strided.remote.len()),
        };
        let layout = self.layout();
        let whole = Extent { start: self.start, len: layout.map_or(len, Layout::end) };
        Request {
            kind,
            len,
            whole,
            is_scattered: layout.is_some(),
            data: None,
            awaits_sending: false,
        }
    }

    #[inline(always)]
    fn layout(&self) -> Option<&Layout> {
        if let Work::Strided(strided) = &self.work { Some(&strided.remote) } else { None }
    }

    #[inline(always)]
    fn input<R>(
        &self,
        range: Range<usize>,
        scratch: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> R,
    ) -> R {
        with(match self.work {
            Work::Put(source) => source.slice(range),
            Work::Get(_) => Source::EMPTY,
            Work::Vector(_, operands, _) => operands.get(range).unwrap_or(Source::EMPTY),
            Work::Strided(ref strided) => match &strided.input {
                Input::InPlace(bytes) => bytes.get(range).unwrap_or(Source::EMPTY),
                Input::Packed(bytes) => bytes[range].into(),
            },
            Work::Atomic(word, _) => {
                scratch.clear();
                for bits in [word.operand, word.compare].into_iter().take(word.action.inputs()) {
                    word.with_bytes(bits, |bytes| bytes.append_to(scratch));
                }
                scratch.as_slice().into()
            }
        })
    }

    #[inline(always)]
    fn output(
        &mut self,
        offset: usize,
        bytes: Source<'_>,
        put: impl Fn(Sink<'_>, Source<'_>),
    ) -> Option<()> {
        let sink = match &mut self.work {
            Work::Get(sink) | Work::Atomic(_, sink) | Work::Vector(_, _, sink) => sink,
            Work::Strided(strided) => return strided.output.as_mut()?.put(offset, bytes),
            Work::Put(_) => return None,
        };
        put(sink.get(offset..offset.checked_add(bytes.len())?)?, bytes);
        Some(())
    }

    fn exposure(&self) -> Option<Exposure> {
        // SAFETY: both sides' bytes are valid until the operation completes, which waits for every copy.
        unsafe {
            match &self.work {
                Work::Put(source) => {
                    Some(Exposure::Put(*source, RemoteSink::new(self.start.address, source.len())))
                }
                Work::Get(sink) => Some(Exposure::Get(
                    self.start.address,
                    Sink::from_raw(sink.as_ptr(), sink.len()),
                )),
                _ => None,
            }
        }
    }

    #[inline(always)]
    fn finish(self) -> T {
        self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_not_the_start_of_a_line_locks_and_changes_nothing() {
        let mut bytes = [0_u8; 3 * LINE];
        let line = bytes.as_mut_ptr().expose_provenance().next_multiple_of(LINE) as u64;
        let start = Location { key: Key::from_bits(line + 8), address: line + LINE as u64 };
        // SAFETY: the one request names bytes of the array, to which no reference is live meanwhile.
        let mut space = unsafe { AddressSpace::trusting_peers() };
        assert!(space.try_lock(start.key));
        let fill = |mut cells: Sink<'_>| cells.put([1].as_slice().into());
        let outcome = space.write(Extent { start, len: 1 }, 0..1, Rights::Write, fill);
        assert_eq!((outcome, bytes), (Err(Fault::Key), [0; 3 * LINE]));
    }
}
