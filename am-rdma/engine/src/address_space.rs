//! The plugin's [`Host`] and [`Task`]: operations on raw virtual addresses, between MPI ranks that trust each other.
#![allow(unsafe_code)]

use std::ops::Range;

use kernels::{Action, Word};
use policy::Flow;
use shm::{Exposed, LINE, Layout, Region, RemoteSink, Scattered, Sink, Source, SpinLock, Words};

use crate::fault::Fault;
use crate::host::Host;
use crate::place::{Extent, Key, Location, Rights};
use crate::task::{Exposure, Kind, Request, Task};

/// A [`Host`] whose only region is the whole process, by virtual address. A request's key is either 0 or the address of
/// a cache line that starts with a [`SpinLock`], which the target holds while it applies an atomic.
pub struct AddressSpace(());

impl AddressSpace {
    /// Makes the host, which accesses whatever address a peer names.
    ///
    /// # Safety
    /// Every request from a peer must name memory, here and at that peer, that is valid for the access and that no Rust
    /// reference covers, until the request has completed. A key other than 0 must name a live lock.
    pub unsafe fn trusting_peers() -> Self {
        Self(())
    }

    /// The pointer to byte `offset` of the extent. It fails if the key is invalid or the extent's end overflows.
    #[inline]
    fn locate(Extent { start, len }: Extent, offset: usize) -> Result<*mut u8, Fault> {
        is_valid(start.key).then_some(()).ok_or(Fault::Key)?;
        let start = usize::try_from(start.address).ok().filter(|at| at.checked_add(len).is_some());
        start.map(|at| std::ptr::with_exposed_provenance_mut(at + offset)).ok_or(Fault::Bounds)
    }
}

/// Whether `key` is 0 or could be the address of a lock, which always starts a cache line.
#[inline]
fn is_valid(key: Key) -> bool {
    key.to_bits().is_multiple_of(LINE as u64)
}

/// The cache line that starts with the lock that `key` names. Returns `None` for key 0, and for an invalid key, whose
/// request `AddressSpace::locate` then refuses.
#[inline]
fn lock_line(key: Key) -> Option<Words> {
    let address = key.to_bits() as usize;
    // SAFETY: the caller of `AddressSpace::trusting_peers` guarantees that a request's key names a live lock.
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
        // SAFETY: the caller of `trusting_peers` guarantees that the extent of a request is readable and that no Rust
        // reference covers it. The engine keeps `range` inside that extent.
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
        // SAFETY: the caller of `trusting_peers` guarantees that the extent of a request is writable and that no Rust
        // reference covers it. The engine keeps `range` inside that extent.
        Ok(with(unsafe { Sink::from_raw(start, range.len()) }))
    }

    #[inline]
    fn try_lock(&mut self, key: Key) -> bool {
        lock_line(key).is_none_or(|line| SpinLock(&line, 0).try_lock())
    }

    #[inline]
    fn unlock(&mut self, key: Key) {
        lock_line(key).inspect(|line| SpinLock(line, 0).unlock());
    }

    fn expose(&mut self, whole: Extent, is_put: bool) -> Option<Exposed> {
        let start = Self::locate(whole, 0).ok()?;
        // SAFETY: the caller of `trusting_peers` guarantees that the extent stays valid until the request has
        // completed, and the target drops its DMA window before it sends the reply that completes it.
        Some(unsafe {
            match is_put {
                true => Exposed::Incoming(Sink::from_raw(start, whole.len)),
                false => Exposed::Outgoing(Source::from_raw(start, whole.len)),
            }
        })
    }

    fn at_origin(&self, address: u64, len: usize) -> Option<RemoteSink> {
        // SAFETY: the caller of `trusting_peers` guarantees that the origin's buffer, which its get names, may be
        // written until the get has completed.
        Some(unsafe { RemoteSink::new(address, len) })
    }
}

/// What a [`Trusted`] operation does at its remote address. The local buffers are in use until it completes.
pub enum Work {
    /// Writes these local bytes to the remote address.
    Put(Source<'static>),
    /// Fills these local bytes from the remote address.
    Get(Sink<'static>),
    /// Applies an atomic to one element, and stores the old value at the start of the sink if it fetches. If the type
    /// or the alignment rules out the processor's atomics, it is atomic only against the target's other requests.
    Atomic(Word, Sink<'static>),
    /// Applies an action that compares nothing to one element for each operand in the source, and stores any fetched
    /// values in the sink. A read has no operands, so the sink gives its length.
    Vector(Action, Source<'static>, Sink<'static>),
    /// A put, a get or a vector atomic whose remote bytes or local output have gaps.
    Strided(Box<Strided>),
}

/// An operation on non-contiguous bytes.
pub struct Strided {
    /// The operation: a put, a get, or a vector atomic that compares nothing.
    pub kind: Kind,
    /// Where the target's bytes lie, as offsets from the remote address.
    pub remote: Layout,
    /// The packed bytes to send. It is empty for a get or a read.
    pub input: Input,
    /// Where to store the bytes that come back, if the operation fetches any.
    pub output: Option<Scattered>,
}

/// The contiguous input of a [`Strided`] operation.
pub enum Input {
    /// The caller's own buffer, which had no gaps.
    InPlace(Source<'static>),
    /// A packed copy of the caller's data.
    Packed(Vec<u8>),
}

/// An operation on a peer's [`AddressSpace`].
pub struct Trusted<T> {
    /// The remote address, with the address of the target's lock or 0 as its key.
    start: Location,
    work: Work,
    /// Whether `work` is a [`Work::Atomic`] whose type and alignment suit the processor's atomic instructions.
    is_word: bool,
    flow: Flow,
    /// The caller's value, which `Origin::take_completion` returns when the operation has completed.
    pub token: T,
}

impl<T> Trusted<T> {
    /// An operation at `address` for which the target takes no lock.
    ///
    /// # Safety
    /// At the peer that the operation is started for, `address` must be valid for `work` until the operation has
    /// completed.
    pub unsafe fn new(address: u64, work: Work, token: T) -> Self {
        // SAFETY: the caller guarantees that `address` is valid for `work`, and lock 0 means that no lock is touched.
        unsafe { Self::under_lock(0, address, work, token) }
    }

    /// An atomic during which the target holds the spin lock at address `lock`. A long one takes the lock anew for each
    /// message.
    ///
    /// # Safety
    /// `address` must be valid as for [`Self::new`]. Unless `lock` is 0, it must be the address at the peer of a cache
    /// line that starts with a [`SpinLock`], until the operation has completed.
    #[inline(always)]
    pub unsafe fn under_lock(lock: u64, address: u64, work: Work, token: T) -> Self {
        let is_word = matches!(work, Work::Atomic(word, _)
            if Word::suits(word.action.datatype) && address & (word.size() as u64 - 1) == 0);
        Self {
            start: Location { key: Key::from_bits(lock), address },
            work,
            is_word,
            flow: Flow::OneWay,
            token,
        }
    }

    /// Says whether the operation is one half of an exchange.
    pub fn with_flow(self, flow: Flow) -> Self {
        Self { flow, ..self }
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
        // SAFETY: the caller of `Trusted::new` or `under_lock` guarantees the remote bytes, and the sink came from a
        // live `Sink`. Both stay valid until the operation completes, which waits for every copy to end.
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

    fn flow(&self) -> Flow {
        self.flow
    }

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
