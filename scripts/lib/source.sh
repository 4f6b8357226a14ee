# shellcheck shell=bash
# Fetching the source of a release of Open MPI. The functions that fetch take VERSION FOLDER LOG, and print the
# tarball's path.
# shellcheck source=scripts/lib/progress.sh
source "$(dirname "${BASH_SOURCE[0]}")/progress.sh"

checksum() { sha256sum <"$1" | cut -d ' ' -f 1; }

# Prints the sum and the name of the file in the table whose name ends in $1, if there is one.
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

# Prints the address and the suite of each of apt's sources that is Debian's own archive.
debian_suites() {
    command -v apt-get >/dev/null || return 0
    # shellcheck disable=SC2016 # apt expands these itself
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$1 ~ /\/debian(\.list)?\/?$/ && $2 !~ /security/ && !seen[$0]++'
}

# From Debian's source package, by a private apt state that leaves the system's alone. It fails if there is none.
fetch_from_debian() {
    local state=$2/apt log=$3 name=openmpi_${1/rc/\~rc}.orig.tar mirror suites sum file package
    suites=$(debian_suites)
    [[ $suites ]] || return
    read -r mirror _ <<<"$suites"
    read -r sum file <<<"$(known_checksum "/$name.xz")"
    mkdir -p "$state"/{lists/partial,cache}
    if [[ $sum ]]; then
        echo "deb-src [trusted=yes] $mirror ${file%/*} main"
    else
        awk '{ print "deb-src", $0, "main" }' <<<"$suites"
    fi >"$state/sources.list"
    local options=("-oDir::Etc::SourceList=$state/sources.list" -oDir::Etc::SourceParts=/dev/null
        "-oDir::State::Lists=$state/lists" "-oDir::Cache=$state/cache")
    note "Looking for Debian's source package of Open MPI $1 at $mirror"
    with_progress "$log" apt-get "${options[@]}" update || return
    package=$(apt-cache "${options[@]}" showsrc openmpi 2>>"$log" |
        awk -v start="${1/rc/\~rc}-" '$1 == "Version:" && index($2, start) == 1 && !seen++ { print $2 }')
    [[ $package ]] || { note "There is none" && return 1; }
    note "Fetching Debian's source package openmpi $package"
    (cd "$state" && with_progress "$log" apt-get "${options[@]}" source --download-only --tar-only "openmpi=$package") || return
    file=$(compgen -G "$state/$name.[bgx]z*" | head -n 1)
    if [[ ! $file || ($sum && $(checksum "$file") != "$sum") ]]; then
        note "It is not the file that was expected, so it is not used"
        return 1
    fi
    mv "$file" "$2" && rm -rf "$state" && echo "$2/${file##*/}"
}

# From Open MPI's site, or from RSAMSH_OPENMPI_MIRROR.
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
