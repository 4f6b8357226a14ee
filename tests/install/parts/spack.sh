# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# The Spack package, with a stand-in for Spack, and conda-forge's Open MPI for Spack's.

step spack "the Spack package names the source of its Open MPI, and its CMake arguments install it"
RSAMSH_HEADERS=$RSAMSH_CACHE/headers "$conda/bin/python" "$root/tests/install/spack_stand_in.py" \
    "$scratch/origin" "$conda" 5.0.7 "$tarball" "$scratch/spack" >spack.env 2>spack.log || fail "$(tail -n 40 spack.log)"
says "/v5.0/openmpi-5.0.7.tar.bz2, $(awk '$2 == "openmpi-5.0.7.tar.bz2" { print $1 }' "$clone/scripts/lib/checksums")" cat spack.log
says "Versions: main $version" cat spack.log

step spack "jobs use it with the package's run environment, and only then"
PATH=$conda/bin:$PATH without_source_as user 'is_not_installed python app.py
    source spack.env; PATH=$scratch/spack/bin:$PATH; is_installed python app.py; is_silent python app.py'
