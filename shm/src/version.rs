//! The version of everything that two processes share. Ranks with different versions refuse to connect.

/// Raise this with any change to `layout/`, the handshake, the records, or the messages that the layers above send.
pub const VERSION: u32 = 14;
