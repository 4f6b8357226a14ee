//! Reads the identity and the members of Open MPI's communicators and groups.

use std::ffi::{CStr, c_char};

use opal_sys::*;

use crate::process::Name;

/// One of a communicator's two groups, which are the same unless it is an intercommunicator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Local,
    /// The group to which the ranks in sends and receives refer.
    Remote,
}

/// A pointer to a live `ompi_communicator_t`.
#[derive(Clone, Copy)]
pub struct Communicator(*mut ompi_communicator_t);

// SAFETY: a communicator belongs to no thread, and the methods only read fields that are fixed when it is made.
unsafe impl Send for Communicator {}

impl Communicator {
    /// The context ids below this fit an envelope of rsamsh's PML.
    pub const SHORT_CONTEXTS: u32 = 1 << 16;

    /// # Safety
    /// `raw` must stay alive while the result is used, and the running libmpi must lay communicators out as the headers
    /// say, which [`crate::obstacle`] checks.
    pub unsafe fn from_raw(raw: *mut ompi_communicator_t) -> Self {
        Self(raw)
    }

    /// The communicator with this [`Self::context`]. `None` if there is none, or if its members cannot be read.
    ///
    /// # Safety
    /// That communicator must stay alive while the result is used.
    pub unsafe fn at(context: u32) -> Option<Self> {
        // SAFETY: the function looks the id up in libmpi's table, and checks the layouts.
        let raw = unsafe { rsamsh_communicator_at(context) };
        (!raw.is_null()).then_some(Self(raw))
    }

    /// The name that the program or MPI has given it.
    pub fn name(self) -> Option<String> {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and with it the name.
        unsafe { name_at(rsamsh_communicator_name(self.0)) }
    }

    /// The process that sends and receives name by `rank`, if that is no wildcard.
    #[inline]
    pub fn peer(self, rank: i32) -> Option<Name> {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and with it its groups.
        unsafe { member(rsamsh_group_of(self.0, true), rank) }
    }

    pub fn as_ptr(self) -> *mut ompi_communicator_t {
        self.0
    }

    /// Returns the id that tells this communicator from all others in this process.
    pub fn context(self) -> u32 {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and the offset is that of a `uint32_t` field
        // in the headers.
        unsafe { self.0.byte_add(RSAMSH_CONTEXT_OFFSET as usize).cast::<u32>().read() }
    }

    /// Whether this is a predefined communicator such as `MPI_COMM_WORLD`, which the program cannot free.
    pub fn is_predefined(self) -> bool {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and the offset is that of the `uint32_t`
        // `c_flags`.
        let flags = unsafe { self.0.byte_add(RSAMSH_FLAGS_OFFSET as usize).cast::<u32>().read() };
        flags & RSAMSH_COMMUNICATOR_IS_PREDEFINED as u32 != 0
    }

    /// The id that all members have for a communicator made from a Session's group. Any other gives `None`, and has the
    /// same [`Self::context`] on all members.
    pub fn extended_id(self) -> Option<[u8; 16]> {
        let mut id = [0; 16];
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and `id` has room for the 16 bytes.
        unsafe { rsamsh_extended_id(self.0, id.as_mut_ptr()) }.then_some(id)
    }

    /// Whether the envelopes of rsamsh's PML can name this communicator. pml/ucx and pml/cm have longer context ids.
    pub fn is_nameable(self) -> bool {
        self.context() < Self::SHORT_CONTEXTS || self.extended_id().is_some()
    }

    /// Returns the names of one group's processes, in rank order.
    pub fn members(self, side: Side) -> impl ExactSizeIterator<Item = Name> {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and a communicator holds a reference to each
        // of its groups.
        unsafe { members(rsamsh_group_of(self.0, side == Side::Remote)) }
    }

    /// This process's rank.
    pub fn rank(self) -> usize {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and only its rank is read.
        unsafe { rsamsh_rank_in(self.0) as usize }
    }

    pub fn is_inter(self) -> bool {
        // SAFETY: the caller of `from_raw` keeps the communicator alive, and only its flags are read.
        unsafe { rsamsh_is_intercommunicator(self.0) }
    }
}

/// Copies the name of one of MPI's objects.
///
/// # Safety
/// `name` must be null or a C string.
pub(crate) unsafe fn name_at(name: *const c_char) -> Option<String> {
    // SAFETY: the caller passes a C string if it is not null.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
}

/// The process that has `rank` in `group`, if there is one.
///
/// # Safety
/// As for [`members`].
#[inline]
pub unsafe fn member(group: *const ompi_group_t, rank: i32) -> Option<Name> {
    // SAFETY: the caller keeps `group` alive, and `rank` is checked against its size.
    unsafe {
        (0..rsamsh_group_size(group)).contains(&rank).then(|| Name(rsamsh_member_name(group, rank)))
    }
}

/// Returns the names of the processes in `group`, in rank order.
///
/// # Safety
/// `group` must be laid out as the headers say, and stay alive while the iterator is used.
pub unsafe fn members(group: *const ompi_group_t) -> impl ExactSizeIterator<Item = Name> {
    // SAFETY: the caller keeps `group` alive, and each `rank` is below the group's size.
    unsafe { (0..rsamsh_group_size(group)).map(move |rank| Name(rsamsh_member_name(group, rank))) }
}
