# shellcheck shell=bash
# Downloads the source tarball of an Open MPI release. Each fetch_ function takes VERSION FOLDER LOG, leaves the
# tarball in FOLDER, and prints its path.
# shellcheck source=scripts/lib/apt.sh
source "$(dirname "${BASH_SOURCE[0]}")/apt.sh"
# shellcheck source=scripts/lib/progress.sh
source "$(dirname "${BASH_SOURCE[0]}")/progress.sh"

checksum() { sha256sum <"$1" | cut -d ' ' -f 1; }

# Prints the line of scripts/lib/checksums (a SHA-256 and a file name) whose name ends in $1, if there is one.
known_checksum() {
    awk -v end="$1" '!/^#/ && substr($2, length($2) - length(end) + 1) == end' "$root/scripts/lib/checksums"
}

series_of() { grep -oE '^[0-9]+\.[0-9]+' <<<"$1"; }

release_url() {
    local site
    read -r site <<<"${RSAMSH_OPENMPI_MIRROR-}"
    site=${site:-https://download.open-mpi.org/release/open-mpi}
    echo "${site%/}/v$(series_of "$1")/openmpi-$1.tar.bz2"
}

# Takes the tarball from Debian's source package, and fails if Debian has none of that version. A tarball that is in
# scripts/lib/checksums may come from a suite whose key apt lacks, so its SHA-256 is checked instead of a signature.
fetch_from_debian() {
    local state=$2/apt log=$3 name=openmpi_${1/rc/\~rc}.orig.tar mirror suites sum file sources package apt_options
    suites=$(debian_suites)
    [[ $suites ]] || return
    read -r mirror _ <<<"$suites"
    read -r sum file <<<"$(known_checksum "/$name.xz")"
    if [[ $sum ]]; then
        sources="deb-src [trusted=yes] $mirror ${file%/*} main"
    else
        sources=$(awk '{ print "deb-src", $0, "main" }' <<<"$suites")
    fi
    make_apt_state "$state" "$sources"
    note "Looking for Debian's source package of Open MPI $1 at $mirror"
    with_progress "$log" apt-get "${apt_options[@]}" update || return
    package=$(apt-cache "${apt_options[@]}" showsrc openmpi 2>>"$log" |
        awk -v start="${1/rc/\~rc}-" '$1 == "Version:" && index($2, start) == 1 && !seen++ { print $2 }')
    [[ $package ]] || { note "There is none" && return 1; }
    note "Fetching Debian's source package openmpi $package"
    (cd "$state" && with_progress "$log" apt-get "${apt_options[@]}" source --download-only --tar-only "openmpi=$package") || return
    file=$(compgen -G "$state/$name.[bgx]z*" | head -n 1)
    if [[ ! $file || ($sum && $(checksum "$file") != "$sum") ]]; then
        note "It is not the file that was expected, so it is not used"
        return 1
    fi
    mv "$file" "$2" && rm -rf "$state" && echo "$2/${file##*/}"
}

# Downloads the tarball from Open MPI's site, or from RSAMSH_OPENMPI_MIRROR, and exits if its known SHA-256 differs.
fetch_release() {
    local url file=$2/openmpi-$1.tar.bz2 expected actual
    local cure="Try again, or download it elsewhere and pass --tarball FILE. If Open MPI $1 is a vendor's version, pass the nearest release"
    url=$(release_url "$1")
    note "Fetching $url"
    with_progress "$3" curl --fail --location --proto-redir =https --progress-bar --connect-timeout 30 \
        --speed-limit 1 --speed-time 60 --output "$file" --url "$url" ||
        die "the download of $url failed or was cut off. $cure"
    read -r expected _ <<<"$(known_checksum "${file##*/}")"
    actual=$(checksum "$file")
    if [[ ! $expected ]]; then
        note "Warning: rsamsh knows no checksum for this release. The file's SHA-256 is $actual"
    elif [[ $actual == "$expected" ]]; then
        note "Its checksum is the known one"
    else
        die "$url has the wrong checksum, so it is not used. Its SHA-256 is $actual, and the release's is $expected. ${cure%%. If*}"
    fi
    echo "$file"
}

fetch_source() {
    fetch_from_debian "$@" || fetch_release "$@"
}
