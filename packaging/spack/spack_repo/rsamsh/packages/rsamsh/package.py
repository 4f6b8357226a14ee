import re
from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    depends_on,
    join_path,
    license,
    requires,
    resource,
    version,
    which,
)
from spack_repo.builtin.build_systems.cmake import CMakePackage

CHECKOUT = Path(__file__).resolve().parents[6]
VERSION = re.search(
    r'^version = "(.*)"$', (CHECKOUT / "Cargo.toml").read_text(), re.MULTILINE
)[1]
SITE = "https://download.open-mpi.org/release/open-mpi"
# The SHA-256, version and series of each Open MPI release in scripts/lib/checksums.
RELEASES = re.findall(
    r"^(\w{64})  openmpi-((\d+\.\d+)\.\d+)\.tar\.bz2$",
    (CHECKOUT / "scripts/lib/checksums").read_text(),
    re.MULTILINE,
)


class Rsamsh(CMakePackage):
    """A faster intra-node transport for Open MPI: a plugin that carries messages,
    windows and collectives through shared memory."""

    git = CHECKOUT.as_uri()

    license("BSD-3-Clause")

    version("main", branch="main")
    version(VERSION, branch="main")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.21:", type="build")
    depends_on("llvm+clang", type="build")
    depends_on("perl", type="build")
    depends_on("python", type="build")
    depends_on("rust@1.89:", type="build")
    depends_on(
        "openmpi@" + ",".join(release for _, release, _ in RELEASES),
        type=("build", "link", "run"),
    )

    # Spack's openmpi lacks its internal headers. The build makes them from its source.
    for sha256, release, series in RELEASES:
        resource(
            name=f"openmpi-{release}",
            url=f"{SITE}/v{series}/openmpi-{release}.tar.bz2",
            sha256=sha256,
            expand=False,
            placement="openmpi-source",
            when=f"^openmpi@{release}",
        )

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)
        env.set("CARGO_HOME", join_path(self.stage.path, "cargo"))

    def cmake_args(self) -> list:
        openmpi = self.spec["openmpi"]
        name = f"openmpi-{openmpi.version}.tar.bz2"
        tarball = join_path(self.stage.source_path, "openmpi-source", name)
        return [
            self.define("OPENMPI_PREFIX", openmpi.prefix),
            self.define("OPENMPI_TARBALL", tarball),
            self.define("RSAMSH_PLUGIN_DIR", self.prefix.lib.openmpi),
        ]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        """Put the plugin on the search path, as Open MPI's prefix is not ours."""
        path = f"{self.prefix.lib.openmpi}:SYSTEM_DEFAULT:USER_DEFAULT"
        env.set("OMPI_MCA_opal_mca_base_component_path", path)

    def test_doctor(self) -> None:
        """Check that rsamsh carries a job of two ranks"""
        rsamsh = which(self.prefix.bin.rsamsh, required=True)
        rsamsh("doctor", "--openmpi", self.spec["openmpi"].prefix)
