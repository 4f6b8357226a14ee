//! The table of lanes. A lane is one ordered stream of messages each way for each pair of processes, and a full lane
//! holds up no other.

/// How many lanes a rank has. The parameters that size rings and pools apply to each.
pub const LANES: usize = 4;

/// A lane's number, which is the same in all processes. A change needs a new version of the segments' layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(u8);

impl Lane {
    /// One-sided requests, from an origin to its target. The `am-rdma` library opens only this lane and the next.
    pub const REQUESTS: Self = Self(0);
    /// The replies to those requests. They have a lane of their own so that they never wait behind requests.
    pub const REPLIES: Self = Self(1);
    /// The fragments that ob1 and osc/rdma give the BTL.
    pub const FRAGMENTS: Self = Self(2);
    /// The messages of rsamsh's PML.
    pub const MESSAGES: Self = Self(3);
    /// Not a lane, but the word of the doorbell that only ends a sleep.
    pub const WAKING: Self = Self(6);

    /// How many numbers there are: the doorbell's words for them, and its flag, fill one cache line.
    pub const MOST: usize = 7;

    /// The lane with this number, which must be below [`Self::MOST`].
    pub const fn new(number: usize) -> Self {
        assert!(number < Self::MOST, "a lane's number is out of range");
        Self(number as u8)
    }

    /// The lane's number. The mask spares a bounds check in tables of eight entries.
    pub fn index(self) -> usize {
        usize::from(self.0) & Self::MOST
    }

    /// Whether the lane has bulk buffers on a link over SCIF. Those are pinned memory, so the PML's lane, whose peers
    /// on other SCIF nodes ob1 carries, goes without.
    pub fn has_pool_over_scif(self) -> bool {
        self != Self::MESSAGES
    }
}
