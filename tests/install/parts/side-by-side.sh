# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# One user with Debian's Open MPI 4.1, conda-forge's 5.0, Debian's 6.0, and a 5.0 that has no build.

step several "the installer fetches the release for an Open MPI without headers, and makes them"
as user 'says "at full speed" "$install" --user'
# The mirror serves Debian's tarball, which differs from the release's, so the clone is told to expect its checksum.
sed -i "/openmpi-5.0.7/s/^[0-9a-f]*/$(sha256sum <"$tarball" | cut -d ' ' -f 1)/" "$clone/scripts/lib/checksums"
APT_CONFIG=$not_debian RSAMSH_OPENMPI_MIRROR=$mirror/whole PATH=$conda/bin:$PATH \
    as user '"$install" --user >shown 2>&1 || fail "$(<shown)"'
git -C "$clone" checkout --quiet scripts/lib/checksums
for words in "Fetching $mirror/whole/v5.0/openmpi-5.0.7.tar.bz2" "checksum is the known one" Configuring "at full speed"; do
    says "$words" cat shown
done
# conda-forge's Open MPI has IPv6, which is off by default, so this shows that configure followed ompi_info.
says "IPV6 1" grep "define OPAL_ENABLE_IPV6" "$RSAMSH_CACHE"/headers/5.0.7-*/opal/include/opal_config.h
holds_only ~ "$(users_files /usr "$conda")"

step several "without the clone, each Open MPI finds its own build, and none complains"
without_source_as user 'is_installed ./app; is_silent ./app'
PATH=$conda/bin:$PATH without_source_as user 'is_installed python app.py; is_silent python app.py'
"$complete/bin/mpicc" -O2 "-I$root/tests/cases" "$root/tests/programs/every_size.c" -o app-5.0
PATH=$complete/bin:$PATH without_source_as user 'job_is_carried_by another ./app-5.0; is_silent ./app-5.0
    refuses "fix: $HOME/.local/share/rsamsh/install --user --openmpi $complete" rsamsh doctor'

step several "the build with those headers passes the tests of single copy and counters"
mkdir conda-build
cp -P ~/.openmpi/components/rsamsh"$(realpath "$conda")"/*.so ~/.local/bin/rsamsh conda-build
printf %s "$conda" >conda-build/openmpi-prefix
HOME=$scratch/homes/root OMPI_CC=cc RSAMSH_BUILD=$PWD/conda-build env -u CARGO_BUILD_BUILD_DIR \
    cargo test --locked --manifest-path "$root/Cargo.toml" --workspace --test mpi -- with_single_copy observing:: --skip '[slow]'

step several "Open MPI 6.0 is silent without a build, and gets one"
"$newest/bin/mpicc" -O2 "-I$root/tests/cases" "$root/tests/programs/every_size.c" -o app-6.0
# The doctor's own job cannot run there, since that Open MPI needs a newer C library than the command has.
PATH=$newest/bin:$PATH without_source_as user 'is_silent ./app-6.0
    refuses "fix: $HOME/.local/share/rsamsh/install --user --openmpi $newest" rsamsh doctor
    refuses "which fits this Open MPI" ~/.local/share/rsamsh/install --user --openmpi "$newest"
    job_is_carried_by rsamsh ./app-6.0; is_silent ./app-6.0'

step several "one build is removed and the others stay, until they go too"
says Removed "$install" --user --uninstall --openmpi "$newest"
says "There is no build for the Open MPI in $complete" "$install" --user --uninstall --openmpi "$complete"
says Removed "$install" --user --uninstall --openmpi /usr
holds_only ~/.openmpi/components/rsamsh "$(users_files "$conda" | sed -n 's|^.openmpi/components/rsamsh/||p')"
job_is_carried_by another ./app
PATH=$conda/bin:$PATH job_is_carried_by rsamsh python app.py
says Removed "$install" --user --uninstall --openmpi "$conda"
holds_only ~ ''
holds_only "$RSAMSH_CACHE" ''

# The next two steps have no way to fetch the source, so they also show that the generated headers are reused.
step pmix "a search path of PMIx's, as Debian 13 has one, is undone, and the user's settings are kept"
PATH=$conda/bin:$PATH
mkdir ~/.pmix ~/.openmpi
echo "mca_base_component_path = $conda/lib/pmix" >~/.pmix/mca-params.conf
printf 'btl_rsamsh_sleep = 0' >~/.openmpi/mca-params.conf
APT_CONFIG=$not_debian says "Added opal_mca_base_component_path" "$install" --user
is_installed python app.py
says "Took rsamsh's lines out" "$install" --user --uninstall
[[ $(<~/.openmpi/mca-params.conf) == 'btl_rsamsh_sleep = 0' ]] || fail "the user's settings have changed"

step root "that search path is undone for all users too"
PATH=$conda/bin:$PATH as root 'echo "mca_base_component_path = $conda/lib/pmix" >>"$conda/etc/pmix-mca-params.conf"
    APT_CONFIG=$not_debian says "at full speed" "$install"; is_installed python app.py
    says "Removed $conda/etc/pmix-mca-params-override.conf" "$install" --uninstall' --over "$conda"
