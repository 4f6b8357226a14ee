//! Stamps the `rsamsh` command with the Open MPI that CMake built it beside.

use std::env;

fn main() {
    let [version, prefix] = ["OPENMPI_VERSION", "OPENMPI_PREFIX"].map(|name| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var(name).unwrap_or_default()
    });
    let openmpi = if version.is_empty() {
        "built without a plugin".to_owned()
    } else {
        format!("for Open MPI {version} in {prefix}")
    };
    println!(
        "cargo::rustc-env=RSAMSH_OPENMPI_PREFIX={}",
        if prefix.is_empty() { "/usr" } else { &prefix }
    );
    println!("cargo::rustc-env=RSAMSH_VERSION={} ({openmpi})", env!("CARGO_PKG_VERSION"));
}
