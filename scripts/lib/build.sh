# shellcheck shell=bash
# Building the plugin, with whatever that takes.
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

# Installs the system's Open MPI, what it takes to build for that, and any other packages that are named.
set_up() {
    need_cargo
    need_packages build-essential cmake libclang-dev openmpi-bin libopenmpi-dev libhwloc-dev \
        libevent-dev "$@"
}

# Builds into the folder $1, for the Open MPI in $2 or else the one on PATH. The rest is for CMake.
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

# Makes $1 a git repository of the project's files as they are now, committed or not. A build may run meanwhile.
copy_as_repository() {
    git init --quiet "$1"
    git -C "$1" --work-tree "$root" add --all
    git -C "$1" -c user.name=rsamsh -c user.email= commit --quiet --message 'The files under test'
    git -C "$1" reset --quiet --hard
}
