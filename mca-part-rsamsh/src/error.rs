//! The ways in which a partitioned call can fail, each with its MPI error class.

use std::ffi::c_int;
use std::ptr;

use opal::communicator::Communicator;
use opal::output::{explain, say};
use opal::process::Name;
use opal_sys::*;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Error {
    #[error("the communicator is null or has been freed; pass a valid one")]
    Communicator,
    #[error("the datatype is null or not committed; call MPI_Type_commit first")]
    Datatype,
    #[error("the number of partitions is {0}, but must be 0 or more")]
    Partitions(i32),
    #[error("the count is {0}, but must be 0 or more, and all partitions must fit in memory")]
    Count(i64),
    #[error("the buffer is null, but has elements; pass their address")]
    Buffer,
    #[error("the rank is {rank}, but must be MPI_PROC_NULL or from 0 to {last}, with no wildcard")]
    Rank { rank: i32, last: usize },
    #[error("the tag is {0}, but must be from 0 to MPI_TAG_UB, with no wildcard")]
    Tag(i32),
    #[error(
        "{} lacks rsamsh's part component; give all ranks the same parameter part", Name(*.0)
    )]
    NoCommonComponent(u64),
    #[error("the request is of another kind; pass one from {0}")]
    Request(&'static str),
    #[error("the request is not active; call MPI_Start first")]
    Inactive,
    #[error("the request is still active; complete it by a wait or a test first")]
    Active,
    #[error("partitions {first} to {last} were named, but the request has {parts}, counted from 0")]
    Range { first: i32, last: i32, parts: usize },
    #[error("the flag is null; pass the address of an int")]
    Flag,
    #[error("partition {0} is ready already; mark each once for each MPI_Start")]
    ReadyTwice(usize),
    #[error("{sent} bytes were sent to a buffer of {room}; give both ends the same amount of data")]
    Truncated { sent: usize, room: usize },
    #[error("a message names data that its sender does not have; run the same rsamsh on all ranks")]
    Malformed,
    #[error("the PML failed to carry a message, with error {0}")]
    Network(c_int),
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    fn class(self) -> c_int {
        match self {
            Self::Communicator => RSAMSH_ERR_COMM as c_int,
            Self::Datatype => RSAMSH_ERR_TYPE,
            Self::Partitions(_) | Self::Range { .. } | Self::ReadyTwice(_) | Self::Flag => {
                RSAMSH_ERR_ARG as c_int
            }
            Self::Count(_) => RSAMSH_ERR_COUNT as c_int,
            Self::Buffer => RSAMSH_ERR_BUFFER,
            Self::Rank { .. } => RSAMSH_ERR_RANK,
            Self::Tag(_) => RSAMSH_ERR_TAG as c_int,
            Self::NoCommonComponent(_) => RSAMSH_ERR_UNSUPPORTED as c_int,
            Self::Request(_) | Self::Inactive | Self::Active => RSAMSH_ERR_REQUEST,
            Self::Truncated { .. } => RSAMSH_ERR_TRUNCATE,
            Self::Malformed => RSAMSH_ERR_INTERN as c_int,
            Self::Network(code) => code,
        }
    }

    /// Prints the error of `call`, and returns its class. Open MPI is about to raise it on `communicator`, or with
    /// `None` on `MPI_COMM_WORLD`. If the program has such errors returned, only the verbose output gets the sentence.
    #[cold]
    #[allow(unsafe_code)]
    pub fn report(self, call: &str, communicator: Option<Communicator>) -> c_int {
        let raw = communicator.map_or(ptr::null_mut(), Communicator::as_ptr);
        // SAFETY: a `Communicator` is live, and the function takes null for the world, which is a static.
        if unsafe { rsamsh_returns_errors(raw) } {
            explain(format_args!("returns an error from {call}: {self}"));
        } else {
            say(format_args!("error: {call}: {self}"));
        }
        self.class()
    }
}
