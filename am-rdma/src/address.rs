//! [`Address`], which names an endpoint, and its forms as bytes and as text.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Error;

/// The version of the protocol. Raise it with any change to addresses, greetings, the named vector's log or the
/// engine's messages, so that processes of different releases refuse each other.
pub(crate) const VERSION: u32 = 2;

const SCHEME: &str = "am-rdma:";

/// The first bytes of an address. The `route_len` bytes of the channel's own address follow.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Head {
    /// The version must stay the first field, so that every release can recognise another's address.
    version: U32,
    id: U64,
    has_directory: u8,
    route_len: U16,
}

/// Names one [`Endpoint`](crate::Endpoint) for as long as it is open. Whoever has the address may connect.
///
/// Pass it to another process as bytes, with `as_ref` and [`Self::from_bytes`], or as text, with `to_string` and
/// `parse`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address(Arc<[u8]>);

impl Address {
    pub(crate) fn new(id: u64, has_directory: bool, route: &[u8]) -> Self {
        let (has_directory, route_len) = (has_directory.into(), U16::new(route.len() as u16));
        let head = Head { version: VERSION.into(), id: id.into(), has_directory, route_len };
        Self([head.as_bytes(), route].concat().into())
    }

    /// Rebuilds an address from the bytes that `as_ref` gave.
    ///
    /// # Errors
    /// [`Error::BadAddress`] if the bytes are no address, or [`Error::Version`] if they come from an incompatible
    /// release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (head, route) = Head::read_from_prefix(bytes).map_err(|_| Error::BadAddress)?;
        match head.version.get() {
            VERSION if route.len() == usize::from(head.route_len.get()) => Ok(Self(bytes.into())),
            other @ 1..=0xff if other != VERSION => Err(Error::Version(other)),
            _ => Err(Error::BadAddress),
        }
    }

    fn head(&self) -> Head {
        Head::read_from_prefix(&self.0).expect("an Address is shorter than its header").0
    }

    /// The random number that tells this endpoint from all others.
    pub(crate) fn id(&self) -> u64 {
        self.head().id.get()
    }

    /// Whether the endpoint has several contexts, so that [`Self::route`] leads to its directory and not to a context.
    pub(crate) fn has_directory(&self) -> bool {
        self.head().has_directory != 0
    }

    /// The address of the channel that a peer greets first.
    pub(crate) fn route(&self) -> &[u8] {
        &self.0[size_of::<Head>()..]
    }
}

impl AsRef<[u8]> for Address {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", hex::encode(self))
    }
}

/// Shows only the endpoint's id, so that someone who reads a log cannot connect to it.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({:016x})", self.id())
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let digits = text.trim().strip_prefix(SCHEME).ok_or(Error::BadAddress)?;
        Self::from_bytes(&hex::decode(digits).map_err(|_| Error::BadAddress)?)
    }
}
