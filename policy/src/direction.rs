//! The direction of a copy between two processes.

use config::SingleCopy;

/// Which way bytes move, as the process that copies them sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer.
    Read,
    /// To the peer.
    Write,
}

impl Direction {
    /// As the other process sees it.
    pub fn reversed(self) -> Self {
        if self == Self::Read { Self::Write } else { Self::Read }
    }

    /// Whether a process with this setting may copy so.
    pub fn is_allowed_by(self, mode: SingleCopy) -> bool {
        [SingleCopy::Auto, if self == Self::Read { SingleCopy::Get } else { SingleCopy::Put }]
            .contains(&mode)
    }
}
