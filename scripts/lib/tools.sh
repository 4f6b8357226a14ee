# shellcheck shell=bash
# Functions that find the tools which a build needs, and fetch the missing ones, with or without root.
# shellcheck source=scripts/lib/progress.sh
source "$(dirname "${BASH_SOURCE[0]}")/progress.sh"
# shellcheck source=scripts/lib/apt.sh
source "$(dirname "${BASH_SOURCE[0]}")/apt.sh"

need_cargo() {
    command -v cargo >/dev/null || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    cargo --version >/dev/null 2>&1 ||
        die "there is no working cargo on PATH. Install Rust 1.89 or later; https://rustup.rs needs no root"
}

has_cmake() {
    local version
    version=$(cmake --version 2>/dev/null | awk 'NR == 1 { print $3 }')
    [[ $version ]] && printf '%s\n' 3.21 "$version" | sort --version-sort --check=quiet
}

# Succeeds if libclang is installed, and exports its folder as LIBCLANG_PATH for bindgen.
has_libclang() {
    local folder folders
    IFS=: read -ra folders <<<"${LIBCLANG_PATH-}:${CONDA_PREFIX:+$CONDA_PREFIX/lib}:${LD_LIBRARY_PATH-}"
    for folder in "${folders[@]}" "$(llvm-config --libdir 2>/dev/null)" /usr/lib{,64,/*-linux-gnu,/llvm*/lib}; do
        if compgen -G "$folder/libclang.so*" >/dev/null || compgen -G "$folder/libclang-[0-9]*.so*" >/dev/null; then
            export LIBCLANG_PATH=$folder
            return
        fi
    done
    false
}

# Sets the array `missing` to the Debian packages of the build tools that are not installed. Each argument adds a tool,
# as COMMAND:PACKAGE. Tools that were unpacked in $borrowed are put on PATH first.
list_missing_tools() {
    local tool libraries=("$borrowed"/usr/lib/*-linux-gnu)
    if [[ -d $borrowed/usr ]]; then
        export PATH=$borrowed/usr/bin:$PATH LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${libraries[0]}
    fi
    missing=()
    command -v "${CC:-cc}" >/dev/null || missing+=(gcc libc6-dev)
    command -v make >/dev/null || missing+=(make)
    has_cmake || missing+=(cmake)
    has_libclang || missing+=(libclang1)
    for tool in "$@"; do command -v "${tool%:*}" >/dev/null || missing+=("${tool#*:}"); done
}

# Downloads the named Debian packages and their dependencies, and unpacks them in $borrowed. This needs no root.
borrow_packages() {
    local package apt_options state=$borrowed/apt
    note "Fetching Debian's $* for this build only"
    make_apt_state "$state"
    with_progress "$log" apt-get "${apt_options[@]}" update
    with_progress "$log" apt-get "${apt_options[@]}" install --download-only --reinstall -y --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do
        logged "$log" dpkg-deb --extract "$package" "$borrowed"
    done
    rm -rf "$state"
}

# usage: need_build_tools FOLDER LOG [COMMAND:PACKAGE]...
# Installs the missing build tools, or, without root, unpacks them in FOLDER.
need_build_tools() {
    local missing borrowed=$1 log=$2
    shift 2
    need_cargo
    list_missing_tools "$@"
    if ((${#missing[@]})) && command -v apt-get >/dev/null; then
        if can_be_root; then
            need_packages "${missing[@]}"
        elif [[ ${missing[0]} != gcc ]]; then
            borrow_packages "${missing[@]}"
        fi
        list_missing_tools "$@"
    fi
    ((${#missing[@]} == 0)) || die "the build takes tools that are missing: ${missing[*]}. CMake must be 3.21 or later.
Load or install them. Without root, this gets them all:
    conda install -c conda-forge c-compiler make cmake libclang curl bzip2"
}
