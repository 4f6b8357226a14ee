# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# A conda environment whose Open MPI is upgraded under its plugin, twice, and then deleted.

export changing=$scratch/changing
step upgrades "the installer fetches Debian's source package for Open MPI 4.1"
conda_forge create "$changing" openmpi=4.1.4
PATH=$changing/bin:$PATH
OMPI_CC=cc mpicc -O2 "-I$root/tests/cases" "$root/tests/programs/every_size.c" -o app-changing
as user 'says "Fetching Debian'\''s source package openmpi 4.1.4-" "$install" --user; is_installed ./app-changing'

step upgrades "after an upgrade to another series jobs run without rsamsh, and the doctor's fix reinstalls it"
conda_forge install "$changing" openmpi=5.0.7
PATH=$changing/bin:$PATH without_source_as user 'job_is_carried_by declining ./app-changing
    follows_the_doctor "cannot be used, so reinstall it"; is_installed ./app-changing'

step upgrades "after an upgrade within the series jobs run with rsamsh, and the doctor says to reinstall it"
conda_forge install "$changing" openmpi=5.0.8
PATH=$changing/bin:$PATH as user 'job_is_carried_by rsamsh ./app-changing
    says "was built for Open MPI 5.0.7. It still loads, but reinstall it" rsamsh doctor
    says "fix: $HOME/.local/share/rsamsh/install --user --openmpi $changing" rsamsh doctor'

step upgrades "once that Open MPI is gone, the doctor's fix gets another, and its build can be removed"
rm -rf "$changing"
mkdir -p mpich/bin && touch mpich/bin/mpirun
PATH=$PWD/mpich/bin:$PATH as user 'apply_fixes "no working Open MPI"; refuses " in $HOME/openmpi-env1" rsamsh doctor
    says "ok       Open MPI     5.0" sh -c "rsamsh doctor || true"'
says "Removed $HOME/.local/bin/rsamsh" "$install" --user --uninstall --openmpi "$changing"
holds_only ~/.openmpi ''
