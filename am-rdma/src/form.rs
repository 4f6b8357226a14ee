//! [`Form`], which tells atomics apart by what they take and return.

/// The three kinds of atomic [`Operation`](crate::Operation).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// [`Operation::atomic`](crate::Operation::atomic) returns nothing.
    Write,
    /// [`Operation::fetch_atomic`](crate::Operation::fetch_atomic) returns the old values.
    Fetch,
    /// [`Operation::compare_atomic`](crate::Operation::compare_atomic) also takes compare values.
    Compare,
}
