//! The log through which other processes follow a named address vector. It is an anonymous file that only grows: the
//! version, and then records of one byte for the [`Change`], two bytes for a length, and an address of that length.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use shm::NamedFile;

use crate::address::VERSION;
use crate::{Address, Error};

#[derive(Clone, Copy)]
pub enum Change {
    Insert,
    Remove,
}

pub enum Log {
    /// The creator's end, with the number of bytes `written` so far.
    Writer { named: NamedFile, written: u64 },
    /// Another process's end. `unread` holds the start of a record that the creator is still writing.
    Reader { file: File, unread: Vec<u8> },
}

fn refusal(action: &str, name: &str, error: &io::Error) -> Error {
    let why = match error.kind() {
        io::ErrorKind::AddrInUse => "the name is taken; choose another",
        io::ErrorKind::ConnectionRefused => "no process of this user has it; create it first",
        _ => &error.to_string(),
    };
    Error::System(format!("cannot {action} the address vector {name:?}: {why}"))
}

impl Log {
    pub fn create(name: &str) -> Result<Self, Error> {
        let version = VERSION.to_le_bytes();
        let named =
            NamedFile::post(name, &version).map_err(|error| refusal("create", name, &error))?;
        Ok(Self::Writer { named, written: version.len() as u64 })
    }

    pub fn open(name: &str) -> Result<Self, Error> {
        let (mut version, refusal) = ([0; 4], |error| refusal("open", name, &error));
        let mut file = NamedFile::fetch(name).map_err(refusal)?;
        file.read_exact(&mut version).map_err(refusal)?;
        match u32::from_le_bytes(version) {
            VERSION => Ok(Self::Reader { file, unread: Vec::new() }),
            other => Err(Error::Version(other)),
        }
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::Reader { .. })
    }

    pub fn append(&mut self, change: Change, address: &Address) -> Result<(), Error> {
        let Self::Writer { named, written } = self else { return Err(Error::ReadOnly) };
        let len = u16::try_from(address.as_ref().len()).map_err(|_| Error::BadAddress)?;
        let record = [&[change as u8][..], &len.to_le_bytes(), address.as_ref()].concat();
        if let Err(error) = named.file().write_all_at(&record, *written) {
            // Readers may have read part of this record, so no other may follow it. This offset makes later writes
            // fail.
            *written = u64::MAX;
            return Err(Error::System(format!("cannot add to the address vector: {error}")));
        }
        *written += record.len() as u64;
        Ok(())
    }

    /// Reads the changes that were appended since the last call. The writer's end has none.
    pub fn read_new(&mut self) -> Vec<(Change, Address)> {
        let Self::Reader { file, unread } = self else { return Vec::new() };
        // An error is ignored, since the next call reads whatever this one has missed.
        let _ = file.read_to_end(unread);
        let (mut changes, mut rest) = (Vec::new(), unread.as_slice());
        while let [change, low, high, after @ ..] = rest
            && let Some((bytes, after)) =
                after.split_at_checked(u16::from_le_bytes([*low, *high]).into())
        {
            let change =
                if *change == Change::Insert as u8 { Change::Insert } else { Change::Remove };
            changes.extend(Address::from_bytes(bytes).map(|address| (change, address)));
            rest = after;
        }
        *unread = rest.to_vec();
        changes
    }
}
