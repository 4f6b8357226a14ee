//! What a test may need, and how it is skipped without that: it starts with `needs!(SERIES_5, HOSTS)`.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use crate::built::{build_folder, is_built_in, prefix, series, stdout_of, tool};
use crate::namespaces::{network, unshare};

/// Its name in the reason for a skip, and whether it is there.
pub struct Need(&'static str, fn() -> bool);

// `scripts/lib/tally.sh` knows these three by name, and has probes of its own for them.
pub const NAMESPACES: Need = Need("namespaces", || can_run(&unshare()));
pub const HOSTS: Need = Need("network namespaces", || can_run(&network(1)));
pub const X86_64: Need = Need("x86-64", || cfg!(target_arch = "x86_64"));

pub const SERIES_4: Need = Need("Open MPI 4.1", || series() == 4);
pub const SERIES_5: Need = Need("Open MPI 5.0 or later", || series() >= 5);
/// 6.0 grants it only `MPI_THREAD_SERIALIZED`.
pub const LATE_THREADS: Need = Need("threads for a later Session", || series() == 5);
pub const SERIES_6: Need = Need("Open MPI 6.0", || series() >= 6);
/// That of 6.0.0rc2 crashes in `MPI_Init`, also without rsamsh.
pub const MONITORING: Need = Need("a working pml/monitoring", || series() < 6);
pub const PATCHED: Need = Need("the patched Open MPI", is_built_in);
pub const UCX: Need = Need("an Open MPI with UCX", || {
    stdout_of(&mut Command::new(tool("ompi_info"))).contains("MCA pml: ucx")
});
pub const OTHER_SERIES: Need = Need("a build for the other series in RSAMSH_OTHER_BUILD", || {
    build_folder("RSAMSH_OTHER_BUILD").is_some()
});
pub const DEBIANS_OPEN_MPI: Need = Need("Debian's Open MPI", || prefix() == Path::new("/usr"));
/// That of `scripts/openmpi-6.0` has its own, so the system's programs cannot load it, and Valgrind lacks its symbols.
pub const SYSTEMS_LIBC: Need =
    Need("an Open MPI on the system's C library", || !prefix().join("debian").exists());
pub const HPCC: Need = Need("hpcc", || is_on_path("hpcc"));
pub const NETPIPE: Need = Need("netpipe-openmpi", || is_on_path("NPopenmpi"));
pub const VALGRIND: Need = Need("valgrind", || is_on_path("valgrind"));
pub const QEMU: Need = Need("qemu-user", || is_on_path("qemu-x86_64"));

fn can_run(wrapper: &[String]) -> bool {
    let trial = Command::new(&wrapper[0]).args(&wrapper[1..]).arg("true").output();
    trial.is_ok_and(|trial| trial.status.success())
}

fn is_on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap()).any(|folder| folder.join(program).exists())
}

/// Reports the running test as skipped if something is missing, and returns whether it did.
pub fn skips(needs: &[Need]) -> bool {
    let Some(Need(what, _)) = needs.iter().find(|Need(_, is_there)| !is_there()) else {
        return false;
    };
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    // Rust's harness has no verdict for this, and hides what a test prints. `scripts/test` reads the file.
    match env::var_os("RSAMSH_SKIPS") {
        Some(folder) => fs::write(Path::new(&folder).join(test), format!("needs {what}")),
        None => {
            io::stderr().write_all(format!("test {test} ... skipped, needs {what}\n").as_bytes())
        }
    }
    .unwrap();
    true
}

macro_rules! needs {
    ($($need:ident),+) => {
        if $crate::needs::skips(&[$($crate::needs::$need),+]) {
            return;
        }
    };
}
