//! The random numbers behind region keys and endpoint ids.

/// A number that nobody can guess, and that is not zero.
pub fn secret() -> u64 {
    getrandom::u64().expect("cannot get random bytes from the kernel").max(1)
}
