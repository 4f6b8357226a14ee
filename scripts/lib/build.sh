# shellcheck shell=bash
# Functions that install the build tools and build the plugin.
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

# Installs Debian's Open MPI, the packages that a build for it needs, and any other packages that are named.
set_up() {
    need_cargo
    need_packages build-essential cmake libclang-dev openmpi-bin libopenmpi-dev libhwloc-dev \
        libevent-dev "$@"
}

# usage: build_plugin FOLDER [OPENMPI-PREFIX [CMAKE-OPTION]...]
# Builds the plugin and the command in FOLDER, for the Open MPI in that prefix or else the one on PATH.
build_plugin() {
    local folder=$root/$1
    mkdir -p "$folder" || die "cannot write to $root; use a checkout of your own"
    say "Building $1/mca_btl_rsamsh.so"
    # Starting from a copy of build/cargo saves compiling the crates that do not depend on Open MPI's headers.
    [[ -e $folder/cargo || ! -d $root/build/cargo ]] || cp -a "$root/build/cargo" "$folder"
    : >"$folder/log"
    logged "$folder/log" cmake -S "$root" -B "$folder" "-DOPENMPI_PREFIX=${2-}" "${@:3}"
    logged "$folder/log" cmake --build "$folder"
}

# Makes $1 a git repository of the project's files as they are, committed or not. It copies no ignored file, so a build
# may run meanwhile.
copy_as_repository() {
    git init --quiet "$1"
    git -C "$1" --work-tree "$root" add --all
    git -C "$1" -c user.name=rsamsh -c user.email= commit --quiet --message 'The files under test'
    git -C "$1" reset --quiet --hard
}
