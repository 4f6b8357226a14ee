//! Random values that other processes cannot guess.

use rustix::rand::{GetRandomFlags, getrandom};

use crate::error::{Context, Error};

/// Sixteen random bytes, used as a socket's name, a token or a secret.
pub type Nonce = [u8; 16];

pub fn nonce() -> Result<Nonce, Error> {
    let mut bytes = Nonce::default();
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .trying_to("get random bytes")?;
    Ok(bytes)
}
