//! Operations on plain addresses, between processes that trust each other.
#![allow(unsafe_code)]

use std::ops::Range;

use shm::{Exposed, RemoteSink, Sink, Source};

use crate::atomic::Word;
use crate::fault::Fault;
use crate::host::Host;
use crate::place::{Extent, Key, Location, Rights};
use crate::task::{Exposure, Kind, Request, Task};

/// No keyed region has this key.
const KEY: Key = Key::from_bits(0);

/// One region that is the whole process, by virtual address.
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
        if start.key != KEY {
            return Err(Fault::Key);
        }
        let start = usize::try_from(start.address).ok().filter(|at| at.checked_add(len).is_some());
        start.map(|at| std::ptr::with_exposed_provenance_mut(at + offset)).ok_or(Fault::Bounds)
    }
}

impl Host for AddressSpace {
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
}

/// An operation on a peer's [`AddressSpace`].
pub struct Trusted<T> {
    address: u64,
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
        let is_word = matches!(work, Work::Atomic(word, _)
            if Word::suits(word.action.datatype) && address & (word.size() as u64 - 1) == 0);
        Self { address, work, is_word, token }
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
        };
        let whole = Extent { start: Location { key: KEY, address: self.address }, len };
        Request { kind, len, whole, is_scattered: false, data: None, awaits_sending: false }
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
        let (Work::Get(sink) | Work::Atomic(_, sink)) = &mut self.work else { return None };
        put(sink.get(offset..offset.checked_add(bytes.len())?)?, bytes);
        Some(())
    }

    fn exposure(&self) -> Option<Exposure> {
        // SAFETY: both sides' bytes are valid until the operation completes, which waits for every copy.
        unsafe {
            match &self.work {
                Work::Put(source) => {
                    Some(Exposure::Put(*source, RemoteSink::new(self.address, source.len())))
                }
                Work::Get(sink) => {
                    Some(Exposure::Get(self.address, Sink::from_raw(sink.as_ptr(), sink.len())))
                }
                Work::Atomic(..) => None,
            }
        }
    }

    #[inline(always)]
    fn finish(self) -> T {
        self.token
    }
}
