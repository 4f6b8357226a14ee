//! The address that a process publishes, from which others decide whether and how they can reach it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::error::{Context, Error, Unreachable};
use crate::nonce::{Nonce, nonce};
use crate::os::scif::Port;
use crate::version::VERSION;

/// Identifies one [`Node`](crate::Node), and holds the token that a peer must present to connect to it.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Address {
    /// The owner's `VERSION`. This field must stay first, so that any release can recognise another's address.
    version: u32,
    user: u32,
    label: u64,
    network_namespace: u64,
    boot: [u8; 40],
    pub(crate) name: Nonce,
    pub(crate) token: Nonce,
    /// The owner's SCIF node and port. The port is 0 if the owner has no SCIF.
    pub(crate) scif: Port,
    /// Not 0 if the owner's `transport` setting is `scif`, which rules out shared memory.
    insists_on_scif: u16,
    lanes: u16,
}

/// What carries the messages between two processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interconnect {
    /// The two map each other's shared memory.
    Memory,
    /// The two use SCIF, as between a host and its PCIe cards.
    Scif,
}

const_assert_eq!(size_of::<Address>(), 104);
const_assert_eq!(memoffset::offset_of!(Address, version), 0);

impl Address {
    pub(crate) fn new(label: u64, lanes: usize) -> Result<Self, Error> {
        let mut address =
            Self { version: VERSION, label, lanes: lanes as u16, ..Self::new_zeroed() };
        address.user = rustix::process::geteuid().as_raw();
        address.network_namespace =
            fs::metadata("/proc/self/ns/net").trying_to("read /proc/self/ns/net")?.ino();
        let boot =
            fs::read("/proc/sys/kernel/random/boot_id").trying_to("read the boot id in /proc")?;
        address.boot.iter_mut().zip(boot).for_each(|(to, from)| *to = from);
        (address.name, address.token) = (nonce()?, nonce()?);
        Ok(address)
    }

    pub(crate) fn with_scif(self, scif: Port, insists: bool) -> Self {
        Self { scif, insists_on_scif: insists.into(), ..self }
    }

    /// Returns the bytes to publish, which a peer gives to [`Self::from_bytes`].
    pub fn to_bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    /// Parses an address that a peer published, and the `T` that the peer appended. Fails if the peer has another
    /// version, or the length is wrong.
    pub fn from_bytes<T: FromBytes>(bytes: &[u8]) -> Result<(Self, T), Unreachable> {
        Self::check_version(bytes)?;
        let (address, rest) = Self::read_from_prefix(bytes).map_err(|_| Unreachable::Damaged)?;
        Ok((address, T::read_from_bytes(rest).map_err(|_| Unreachable::Damaged)?))
    }

    /// Checks that `bytes` starts with this release's `VERSION`, as an address and every greeting must.
    pub(crate) fn check_version(bytes: &[u8]) -> Result<(), Unreachable> {
        match u32::read_from_prefix(bytes) {
            Ok((VERSION, _)) => Ok(()),
            Ok((other, _)) => Err(Unreachable::Version(other)),
            Err(_) => Err(Unreachable::Damaged),
        }
    }

    /// The owner's name for its process, as given to [`Node::open`](crate::Node::open).
    pub fn label(&self) -> u64 {
        self.label
    }

    /// The number of the owner's SCIF node, or `None` if the owner has no SCIF.
    pub fn scif_node(&self) -> Option<u16> {
        (self.scif.port != 0).then_some(self.scif.node)
    }

    pub(crate) fn lanes(&self) -> usize {
        self.lanes.into()
    }

    pub(crate) fn socket_name(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.name))
    }

    pub(crate) fn shares_kernel(&self, other: &Self) -> bool {
        self.boot == other.boot
    }

    /// Decides how the two processes can talk, or why they cannot. Swapping them gives the same answer, so a pair
    /// agrees without a message. A result of `Scif` does not prove that both are in one machine, since other machines
    /// use the same node numbers.
    pub fn interconnect_to(&self, other: &Self) -> Result<Interconnect, Unreachable> {
        let insists = self.insists_on_scif | other.insists_on_scif != 0;
        if self.lanes != other.lanes {
            Err(Unreachable::Lanes)
        } else if let Some((ours, theirs)) = self.scif_node().zip(other.scif_node())
            && (ours != theirs || insists && self.shares_kernel(other))
        {
            Ok(Interconnect::Scif)
        } else if !self.shares_kernel(other) {
            Err(Unreachable::Host)
        } else if insists {
            Err(Unreachable::Transport)
        } else if self.network_namespace != other.network_namespace {
            Err(Unreachable::Namespace)
        } else if self.user != other.user {
            Err(Unreachable::User)
        } else {
            Ok(Interconnect::Memory)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_give_the_same_reason() {
        let here = Address::new(0, 1).unwrap();
        assert_eq!(here.interconnect_to(&Address::new(1, 1).unwrap()), Ok(Interconnect::Memory));
        for (there, why) in [
            (Address { boot: [7; 40], ..here }, Unreachable::Host),
            (Address { network_namespace: 7, ..here }, Unreachable::Namespace),
            (Address { lanes: 2, ..here }, Unreachable::Lanes),
            (Address { user: here.user + 1, ..here }, Unreachable::User),
        ] {
            assert_eq!(here.interconnect_to(&there), there.interconnect_to(&here));
            assert_eq!(here.interconnect_to(&there), Err(why));
        }
    }

    #[test]
    fn scif_is_the_way_between_nodes_or_where_one_side_insists() {
        let plain = Address::new(0, 1).unwrap();
        let on = |node, insists| plain.with_scif(Port { node, port: 1088 }, insists);
        let elsewhere = |address| Address { boot: [7; 40], ..address };
        for (here, there, way) in [
            (on(0, false), on(0, false), Ok(Interconnect::Memory)),
            (on(0, false), plain, Ok(Interconnect::Memory)),
            (on(0, false), elsewhere(on(1, false)), Ok(Interconnect::Scif)),
            (on(0, true), on(0, false), Ok(Interconnect::Scif)),
            (on(0, true), elsewhere(on(0, true)), Err(Unreachable::Host)),
            (on(1, false), elsewhere(plain), Err(Unreachable::Host)),
            (on(0, true), plain, Err(Unreachable::Transport)),
        ] {
            assert!(
                here.interconnect_to(&there) == way && there.interconnect_to(&here) == way,
                "{way:?}"
            );
        }
    }

    #[test]
    fn another_version_is_named_whatever_its_length() {
        let later = [(VERSION + 1).as_bytes(), &[0; 200]].concat();
        assert_eq!(
            Address::from_bytes::<()>(&later).err(),
            Some(Unreachable::Version(VERSION + 1))
        );
        let cut = Address::new(0, 1).unwrap();
        assert_eq!(
            Address::from_bytes::<()>(&cut.to_bytes()[..95]).err(),
            Some(Unreachable::Damaged)
        );
    }
}
