# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# Waits for the conda package that recipe-start.sh began to build, and then installs, uses and removes it.

step recipe "the conda recipe builds, and passes its own test"
wait "$recipe" || fail "rattler-build" "$(tail -n 80 recipe.log)"
# The coll stands aside in this build, since its structs differ from those in the older release's headers.
says "rsamsh's own within a host" cat recipe.log
says "rsamsh's own osc within a host" cat recipe.log

step recipe "without the clone, its package runs mpi4py in another environment, and is removed"
export packaged=$scratch/packaged
conda_forge create "$packaged" --channel "file://$scratch/channel" rsamsh mpi4py python=3.12
PATH=$packaged/bin:$PATH without_source_as user 'job_is_carried_by rsamsh python app.py; is_silent python app.py'
# With no Open MPI on PATH, the command must fall back to the Open MPI of its own conda environment.
says "$recipes_version in $packaged" sh -c 'PATH=/nowhere "$packaged/bin/rsamsh" doctor --mca mca_base_component_disable_dlopen 1 || true'
says "rsamsh $version (for Open MPI $recipes_version" "$packaged/bin/rsamsh" --version
says "/rsamsh-$version-" compgen -G "$packaged/conda-meta/rsamsh-*"
logged "$scratch/conda.log" "$manager" remove --yes --force --prefix "$packaged" rsamsh
[[ ! $(find "$packaged" -name '*rsamsh*' -not -type d) ]] || fail "files are left"
PATH=$packaged/bin:$PATH is_not_installed python app.py
