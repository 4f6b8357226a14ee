//! Builds the SCIF stand-in. The tests of several crates include this file.
#![allow(dead_code, reason = "each crate's tests use a part")]

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const NODE: &str = "SCIF_STANDIN_NODE";
pub const FAULTS: &str = "SCIF_STANDIN_FAULTS";
pub const LIBRARY: &str = "libscif.so.0";

/// A C compiler whose working folder is `tests/scif`, found from whichever crate includes this file.
pub fn compiler() -> Command {
    let folders =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("tests/scif"));
    let mut command = Command::new("cc");
    command.current_dir({ folders }.find(|folder| folder.join("scif.h").exists()).unwrap());
    command.args("-std=gnu11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -pthread".split(' '));
    command
}

/// The command that builds the stand-in's library, without its `-o`.
pub fn library_compiler() -> Command {
    let mut compiler = compiler();
    compiler.args(["-shared", "-fPIC", "-Wl,--version-script=exports.map,-soname,libscif.so.0"]);
    compiler.args(["dma.c", "endpoint.c", "machine.c", "window.c"]);
    compiler
}

static BUILT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(LIBRARY);
    assert!(library_compiler().arg("-o").arg(&file).status().unwrap().success());
    fs::read(file).unwrap()
});

/// Copies the stand-in's library to `folder`, and returns its path. Processes that load the same copy are on one
/// emulated machine.
pub fn install(folder: &Path) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(LIBRARY), &*BUILT).unwrap();
    folder.join(LIBRARY)
}

/// How often each SCIF call was made on the machine in `folder`, summed over all processes that have exited.
pub fn ledger(folder: &Path) -> HashMap<String, u64> {
    let mut totals = HashMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("ledger-") {
            for line in fs::read_to_string(entry.path()).unwrap().lines() {
                let (name, count) = line.split_once('=').unwrap();
                *totals.entry(name.to_owned()).or_default() += count.parse::<u64>().unwrap();
            }
        }
    }
    totals
}
