"""usage: spack_stand_in.py CHECKOUT OPENMPI VERSION TARBALL PREFIX

Stands in for Spack, which neither Debian, conda-forge nor PyPI has. It loads the
checkout's Spack package, stages its source and TARBALL as that asks, and installs it
in PREFIX for the Open MPI in OPENMPI. It prints the run environment, as `spack load
--sh` does. The tools are the machine's own, and nothing is concretized.
"""

import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

checkout, openmpi, release, tarball, prefix = sys.argv[1:]
stage = Path(f"{prefix}-stage")
resources = {}
versions = []


class Prefix(str):
    def __getattr__(self, name):
        return Prefix(f"{self}/{name}")


class CMakePackage:
    def define(self, name, value):
        return f"-D{name}={value}"


class Environment:
    def set(self, name, value):
        print(f"export {name}={shlex.quote(value)}")


def ignore(*_, **__):
    pass


def run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


sys.modules["spack.package"] = SimpleNamespace(
    EnvironmentModifications=Environment,
    join_path=Path,
    resource=lambda when, **resource: resources.update({when: resource}),
    version=lambda name, **_: versions.append(name),
    **dict.fromkeys(["depends_on", "license", "requires", "which"], ignore),
)
sys.modules["spack_repo.builtin.build_systems.cmake"] = SimpleNamespace(
    CMakePackage=CMakePackage
)
file = f"{checkout}/packaging/spack/spack_repo/rsamsh/packages/rsamsh/package.py"
package = runpy.run_path(file)["Rsamsh"]()
package.prefix = Prefix(prefix)
package.stage = SimpleNamespace(source_path=stage)
package.spec = {"openmpi": SimpleNamespace(prefix=openmpi, version=release)}

print("Versions:", *versions, file=sys.stderr)
run("git", "clone", "--quiet", package.git, stage)
resource = resources[f"^openmpi@{release}"]
print(f"In place of {resource['url']}, {resource['sha256']}", file=sys.stderr)
placement = stage / resource["placement"]
placement.mkdir()
shutil.copy(tarball, placement / Path(resource["url"]).name)

build = stage / "build"
options = [f"-DCMAKE_INSTALL_PREFIX={prefix}", *package.cmake_args()]
run("cmake", "-S", stage, "-B", build, *options)
run("cmake", "--build", build, "--target", "install")
shutil.rmtree(stage)
package.setup_run_environment(Environment())
