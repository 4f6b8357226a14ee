//! Operations on plain addresses, between processes that trust each other.
#![allow(unsafe_code)]

use std::ops::Range;

use shm::{Exposed, Refused, Sink, Source};

use super::{Extent, Fault, Host, Kind, Location, Shortcut, Task, Word};
use crate::{Key, Rights};

/// No keyed region has this key.
const KEY: Key = Key::from_bits(0);

/// One region that is the whole process, by virtual address.
pub struct AddressSpace(());

impl AddressSpace {
    /// # Safety
    /// Every request that a peer makes must name memory that is valid for it, and that no Rust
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
}

/// What to do at an address. Local bytes are in use until the operation completes.
pub enum Work {
    /// Write these bytes there.
    Put(Source<'static>),
    /// Fill these bytes from there.
    Get(Sink<'static>),
    /// Apply an atomic there, and store what it fetches at the front of the sink.
    Atomic(Word, Sink<'static>),
}

/// An operation on a peer's [`AddressSpace`].
pub struct Trusted<T> {
    /// Where.
    pub address: u64,
    /// What.
    pub work: Work,
    /// What comes back when it has completed.
    pub token: T,
}

impl<T> Task for Trusted<T> {
    type Done = T;

    const COPIES: bool = true;

    #[inline(always)]
    fn kind(&self) -> Kind {
        match self.work {
            Work::Put(_) => Kind::Put,
            Work::Get(_) => Kind::Get,
            Work::Atomic(word, _) => Kind::Word(word),
        }
    }

    #[inline(always)]
    fn bytes(&self) -> usize {
        match &self.work {
            Work::Put(source) => source.len(),
            Work::Get(sink) => sink.len(),
            Work::Atomic(word, _) => word.size(),
        }
    }

    #[inline(always)]
    fn whole(&self) -> Extent {
        Extent { start: Location { key: KEY, address: self.address }, len: self.bytes() }
    }

    #[inline(always)]
    fn input<R>(
        &self,
        range: Range<usize>,
        _: &mut Vec<u8>,
        with: impl FnOnce(Source<'_>) -> R,
    ) -> R {
        with(if let Work::Put(source) = self.work { source.slice(range) } else { Source::EMPTY })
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

    fn expose(&mut self) -> Option<Exposed> {
        match &mut self.work {
            Work::Put(source) => Some(Exposed::Outgoing(*source)),
            Work::Get(sink) => {
                // SAFETY: the bytes are valid until the operation completes, which waits for the device.
                Some(Exposed::Incoming(unsafe { Sink::from_raw(sink.as_ptr(), sink.len()) }))
            }
            Work::Atomic(..) => None,
        }
    }

    fn address(&self) -> Option<u64> {
        match &self.work {
            Work::Put(source) => Some(source.as_ptr() as u64),
            Work::Get(sink) => Some(sink.as_ptr() as u64),
            Work::Atomic(..) => None,
        }
    }

    fn copy(&mut self, by: &impl Shortcut, range: Range<usize>) -> Result<(), Refused> {
        let there = self.address.wrapping_add(range.start as u64);
        match &mut self.work {
            Work::Put(source) => by.write(there, source.slice(range)),
            Work::Get(sink) => by.read(there, sink.slice(range)),
            Work::Atomic(..) => Err(Refused),
        }
    }

    #[inline(always)]
    fn finish(self) -> T {
        self.token
    }
}
