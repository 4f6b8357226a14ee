//! Communicators and groups.

use opal_sys::*;

use crate::process::Name;

/// One of the groups of a communicator. They are the same unless it is an intercommunicator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Local,
    /// The one whose ranks sends and receives name.
    Remote,
}

/// An `ompi_communicator_t`.
#[derive(Clone, Copy)]
pub struct Communicator(*mut ompi_communicator_t);

impl Communicator {
    /// # Safety
    /// `raw` must be laid out as the headers say, and be live for as long as this is used.
    #[inline(always)]
    pub unsafe fn from_raw(raw: *mut ompi_communicator_t) -> Self {
        Self(raw)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut ompi_communicator_t {
        self.0
    }

    /// Tells it from all others that this process has. ob1 keeps it below 2 to the 16th.
    #[inline(always)]
    pub fn context(self) -> u16 {
        // SAFETY: it is live, and has a `uint32_t` there.
        unsafe { self.0.byte_add(RSAMSH_CONTEXT_OFFSET as usize).cast::<u32>().read() as u16 }
    }

    /// Whether it lasts as long as MPI.
    #[inline(always)]
    pub fn is_predefined(self) -> bool {
        // SAFETY: it is live, and has a `uint32_t` there.
        let flags = unsafe { self.0.byte_add(RSAMSH_FLAGS_OFFSET as usize).cast::<u32>().read() };
        flags & RSAMSH_COMMUNICATOR_IS_PREDEFINED as u32 != 0
    }

    /// Whether all its members have the same [`Self::context`] for it. Those made from a session's group do not.
    pub fn has_common_context(self) -> bool {
        // SAFETY: it is live.
        unsafe { rsamsh_has_common_context(self.0) }
    }

    /// By rank.
    pub fn members(self, side: Side) -> impl ExactSizeIterator<Item = Name> {
        // SAFETY: it is live, and so are its groups.
        unsafe { members(rsamsh_group_of(self.0, side == Side::Remote)) }
    }

    pub fn is_inter(self) -> bool {
        // SAFETY: it is live.
        unsafe { rsamsh_is_intercommunicator(self.0) }
    }
}

/// By rank.
///
/// # Safety
/// `group` must be laid out as the headers say, and be live for as long as the result is used.
pub unsafe fn members(group: *const ompi_group_t) -> impl ExactSizeIterator<Item = Name> {
    // SAFETY: the caller's promise, and the group has each of these ranks.
    unsafe { (0..rsamsh_group_size(group)).map(move |rank| Name(rsamsh_member_name(group, rank))) }
}
