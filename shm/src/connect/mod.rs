//! The service thread, which connects pairs of processes and notices when a peer has ended.

mod greeting;
mod handshake;
mod named_file;
mod service;

#[cfg(test)]
mod tests;

pub use greeting::Local;
pub use named_file::NamedFile;
pub use service::{Hook, Service};
