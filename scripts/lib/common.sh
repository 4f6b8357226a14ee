# shellcheck shell=bash
# Defines what every script needs: the repository's root, the cache, messages, and installing Debian packages.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${RSAMSH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rsamsh}
export root cache

say() { printf '%s\n' "$*" >&2; }

die() {
    say "${0##*/}: $*"
    exit 1
}

# usage: logged LOG COMMAND...
# Appends the output of COMMAND to LOG. If COMMAND fails, shows the end of LOG and ends the script.
logged() {
    local log=$1
    shift
    "$@" >>"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    die "'$*' failed; its whole output is in $log"
}

can_be_root() {
    ((EUID == 0)) || sudo -n true 2>/dev/null
}

# Installs the named Debian packages that are missing. Without root, it ends the script with the command to run.
need_packages() {
    local package missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian, so nothing is installed. Make sure you have the likes of: $*"
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        can_be_root ||
            die "packages are missing, and only root can install them. Run this, then try again:
    sudo apt-get update && sudo apt-get install ${missing[*]}"
        as_root=(sudo -n)
    fi
    say "Installing ${missing[*]}"
    local log
    log=$(mktemp)
    logged "$log" "${as_root[@]}" apt-get update
    logged "$log" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}"
    rm -f "$log"
}

is_openmpi_5_0() {
    [[ -f $1/opal/mca/btl/btl.h && $(grep -cxE 'major=5|minor=0' "$1/VERSION") == 2 ]]
}
