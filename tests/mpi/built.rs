//! Finds the plugin under test, and the Open MPI that it was built for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const PLUGIN: &str = "mca_btl_rsamsh.so";

/// The folder that the environment variable `variable` names, which may be relative to the repository's root.
pub fn build_folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|folder| Path::new(ROOT).join(folder))
}

fn build() -> PathBuf {
    build_folder("RSAMSH_BUILD").unwrap_or_else(|| Path::new(ROOT).join("build"))
}

pub fn plugin() -> PathBuf {
    build().join(PLUGIN)
}

/// Copies the plugin `file` to `folder`, and makes the links by which Open MPI finds its other components.
pub fn install(file: &Path, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    fs::copy(file, folder.join(PLUGIN)).expect("the plugin is not built; run scripts/test");
    for link in ["pml", "osc", "mpool", "coll", "part"]
        .map(|framework| folder.join(format!("mca_{framework}_rsamsh.so")))
    {
        if !link.exists() {
            std::os::unix::fs::symlink(PLUGIN, link).unwrap();
        }
    }
}

/// Whether jobs go through ob1, osc/rdma and the BTL by default. A test that names a path keeps that path.
pub fn is_through_btl() -> bool {
    env::var_os("RSAMSH_THROUGH_BTL").is_some()
}

/// Whether the Open MPI under test has rsamsh inside, so that there is no plugin.
pub fn is_built_in() -> bool {
    build().join("built-in").exists()
}

/// The prefix of the Open MPI that the plugin was built for. CMake writes it to `openmpi-prefix`.
pub fn prefix() -> PathBuf {
    let prefix = fs::read_to_string(build().join("openmpi-prefix"));
    prefix.expect("the plugin is not built; run scripts/test").into()
}

pub fn tool(name: &str) -> PathBuf {
    prefix().join("bin").join(name)
}

/// A value for `mca_base_component_path` that puts `folder` before Open MPI's own components.
pub fn search_path(folder: &Path) -> String {
    format!("{}:SYSTEM_DEFAULT", folder.display())
}

pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The major version of the Open MPI under test.
pub fn series() -> u32 {
    let answer = stdout_of(Command::new(tool("mpirun")).arg("--version"));
    let major = answer.split_once(") ").and_then(|(_, version)| version.split('.').next());
    major.and_then(|major| major.parse().ok()).expect("mpirun --version printed no version")
}

/// The name of Open MPI's own shared-memory BTL, which 5.0 renamed.
pub fn stock_btl() -> &'static str {
    if series() >= 5 { "sm" } else { "vader" }
}
