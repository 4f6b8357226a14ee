//! The `#[test]` attribute of the MPI tests in `tests/mpi`.
//!
//! Rust's own attribute registers a test only with Rust's own harness, which cannot ignore a test at run time.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Turns `#[test(MARK)] FUNCTION` into `register! { (MARK) FUNCTION }`. `tests/mpi/harness.rs` defines that macro.
#[proc_macro_attribute]
pub fn test(mark: TokenStream, function: TokenStream) -> TokenStream {
    let enclose =
        |delimiter, tokens| TokenStream::from(TokenTree::from(Group::new(delimiter, tokens)));
    let arguments = TokenStream::from_iter([enclose(Delimiter::Parenthesis, mark), function]);
    let register = "register!".parse().expect("`register!` failed to parse");
    TokenStream::from_iter([register, enclose(Delimiter::Brace, arguments)])
}
