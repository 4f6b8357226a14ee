# shellcheck shell=bash
# Provides the source tarball of the Open MPI 5.0 release that the tests use.
# shellcheck source=scripts/lib/source.sh
source "$(dirname "${BASH_SOURCE[0]}")/source.sh"

tested_version=5.0.7
# shellcheck disable=SC2034 # scripts/openmpi-5.0 reads it
read -r tested_sha256 _ <<<"$(known_checksum "/openmpi_$tested_version.orig.tar.xz")"

# Prints the tarball's path in the cache. The first call downloads it from Debian 13's source package.
tested_tarball() {
    local file=$cache/openmpi_$tested_version.orig.tar.xz
    if [[ ! -f $file ]]; then
        mkdir -p "$cache"
        fetch_from_debian "$tested_version" "$cache" "$file.log" >/dev/null ||
            die "Debian's source package of Open MPI $tested_version is not to be had; download that release yourself, and name it to scripts/openmpi-5.0"
        rm "$file.log"
    fi
    echo "$file"
}
