//! What a test may need. A test that starts with `needs!(SERIES_5, HOSTS)` is ignored where either is missing.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::built::{build_folder, is_built_in, prefix, series, stdout_of, tool};
use crate::harness::{Lack, ignore};
use crate::inner::Inner;
use crate::namespaces::unshare;

pub struct Need {
    /// The words that follow "needs" in the report of an ignored test.
    name: &'static str,
    is_met: fn() -> bool,
    lack: Lack,
}

impl Need {
    const fn of_machine(name: &'static str, is_met: fn() -> bool) -> Self {
        Self { name, is_met, lack: Lack::OfMachine }
    }

    const fn of_set_up(name: &'static str, is_met: fn() -> bool) -> Self {
        Self { name, is_met, lack: Lack::OfSetUp }
    }

    /// Ends the running test as ignored, unless the need is met.
    pub fn require(&self) {
        if !(self.is_met)() {
            ignore(self.lack, &format!("needs {}", self.name));
        }
    }
}

pub const NAMESPACES: Need = Need::of_machine("namespaces", || can_unshare(&["true"]));
/// The probe does not use `tests/hosts/network`, so that a fault in that script fails the tests instead of hiding them.
pub const HOSTS: Need = Need::of_machine("network namespaces", || {
    let links = "PATH=$PATH:/usr/sbin:/sbin; ip link add type bridge && ip link add type veth";
    can_unshare(&["--net", "--pid", "--fork", "--mount-proc", "sh", "-c", links])
});
/// Linux 6.7 or later, which gives private memory huge pages on request, and shared memory none.
pub const HUGE_PAGES: Need = Need::of_machine("huge pages on request", || {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let is_never =
        |name| read(&format!("/sys/kernel/mm/transparent_hugepage/{name}")).contains("[never]");
    let release = read("/proc/sys/kernel/osrelease");
    let version = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    version.ge([6, 7]) && is_never("shmem_enabled") && !is_never("enabled") && !is_never("defrag")
});
pub const ROOT_USER: Need = Need::of_machine("root", || rustix::process::geteuid().is_root());
pub const X86_64: Need = Need::of_machine("x86-64", || cfg!(target_arch = "x86_64"));

pub const SERIES_4: Need = Need::of_set_up("Open MPI 4.1", || series() == 4);
pub const SERIES_5: Need = Need::of_set_up("Open MPI 5.0 or later", || series() >= 5);
/// Open MPI 6.0 grants a Session that starts after `MPI_Init` only `MPI_THREAD_SERIALIZED`, and 4.1 has no Sessions.
pub const LATE_THREADS: Need = Need::of_set_up("threads for a later Session", || series() == 5);
/// The test is about ob1 and the BTLs, or needs what Open MPI lacks with another PML: communicators from a Session's
/// group, fault tolerance, osc/rdma, or exact atomics between hosts.
pub const ABOVE_OB1: Need = Need::of_set_up("ob1", || Inner::of_run() == Inner::Ob1);
/// Above pml/cm, Open MPI 5.0.7 has no component for a window that spans hosts.
pub const WIDE_WINDOWS: Need =
    Need::of_set_up("windows across hosts", || Inner::of_run() != Inner::Cm || series() == 4);
pub const SERIES_6: Need = Need::of_set_up("Open MPI 6.0", || series() >= 6);
/// The pml/monitoring of Open MPI 6.0.0rc2 crashes in `MPI_Init`, even without rsamsh.
pub const MONITORING: Need = Need::of_set_up("a working pml/monitoring", || series() < 6);
pub const PATCHED: Need = Need::of_set_up("the patched Open MPI", is_built_in);
pub const UCX: Need = Need::of_set_up("an Open MPI with UCX and libfabric", || {
    let listing = stdout_of(&mut Command::new(tool("ompi_info")));
    listing.contains("MCA pml: ucx") && listing.contains("MCA mtl: ofi")
});
pub const OTHER_SERIES: Need =
    Need::of_set_up("a build for the other series in RSAMSH_OTHER_BUILD", || {
        build_folder("RSAMSH_OTHER_BUILD").is_some()
    });
pub const DEBIANS_OPEN_MPI: Need =
    Need::of_set_up("Debian's Open MPI", || prefix() == Path::new("/usr"));
/// The Open MPI of `scripts/openmpi-6.0` brings its own C library. The system's programs cannot load that library,
/// and Valgrind lacks its symbols.
pub const SYSTEMS_LIBC: Need =
    Need::of_set_up("an Open MPI on the system's C library", || !prefix().join("debian").exists());
pub const HPCC: Need = Need::of_set_up("hpcc", || is_on_path("hpcc"));
pub const NETPIPE: Need = Need::of_set_up("netpipe-openmpi", || is_on_path("NPopenmpi"));
pub const VALGRIND: Need = Need::of_set_up("valgrind", || is_on_path("valgrind"));
pub const SLURM: Need = Need::of_set_up("slurmctld, slurmd and slurm-client", || {
    is_on_path("srun")
        && Path::new("/usr/sbin/slurmd").exists()
        && Path::new("/usr/sbin/slurmctld").exists()
});
pub const QEMU: Need = Need::of_set_up("qemu-user", || is_on_path("qemu-x86_64"));

/// Whether `unshare` succeeds as root of a new mount namespace, with these further arguments.
fn can_unshare(arguments: &[&str]) -> bool {
    let unshare = unshare();
    let trial = Command::new(&unshare[0]).args(&unshare[1..]).args(arguments).output();
    trial.is_ok_and(|trial| trial.status.success())
}

fn is_on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap()).any(|folder| folder.join(program).exists())
}

macro_rules! needs {
    ($($need:ident),+) => {
        $($crate::needs::$need.require();)+
    };
}
