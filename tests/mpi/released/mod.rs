//! What 0.1.0 made public, written out. These lists are never edited to suit a change, and the product may have
//! more than they name. `am-rdma/tests/released.rs` does the same for the library.

mod bench;
mod command;
mod counters;
mod parameters;
mod profile;
mod scripts;

use std::process::{Command, Stdio};

/// The exit status, and all that was printed.
pub fn ending(command: &mut Command) -> (i32, String) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{command:?}\n{}\n{printed}", output.status);
    (output.status.code().unwrap(), printed)
}

#[track_caller]
fn assert_ends(command: &mut Command, status: i32, words: &[&str]) {
    let (actual, printed) = ending(command);
    assert_eq!(actual, status);
    assert_eq!(words.iter().find(|word| !printed.contains(**word)), None);
}

/// All of the `released` names are there, in that order, with or without others between them.
#[track_caller]
fn assert_in_order<'a>(names: impl IntoIterator<Item = &'a str>, released: &str) {
    let released: Vec<_> = released.split_whitespace().collect();
    let known: Vec<_> = names.into_iter().filter(|name| released.contains(name)).collect();
    assert_eq!(known, released);
}
