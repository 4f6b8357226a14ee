# shellcheck shell=bash
# The source of the Open MPI 5.0 that the tests use.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

tested_version=5.0.7
tested_sha256=97f10c04e9b9a1771db3fd005009e4c07afa3ce739f940e41eb0fc7397cb9473

checksum() { sha256sum <"$1" | cut -d ' ' -f 1; }

# Prints its path. It comes from Debian 13's source package, by a private apt state that leaves the system's alone.
tested_tarball() {
    local name=openmpi_$tested_version.orig.tar.xz mirror state=$cache/apt
    local cure="download Open MPI $tested_version yourself, and name it to scripts/openmpi-5.0"
    if [[ ! -f $cache/$name ]]; then
        command -v apt-get >/dev/null || die "there is no apt-get here; $cure"
        # shellcheck disable=SC2016 # apt expands these itself
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
            awk '$1 ~ /\/debian\/?$/ && $2 !~ /security/ && !seen++ { print $1 }')
        [[ $mirror ]] || die "apt knows no Debian mirror; $cure"
        mkdir -p "$state/lists/partial" "$state/cache"
        # The checksum vouches for the file, so a keyring that predates Debian 13 is no obstacle.
        echo "deb-src [trusted=yes] $mirror trixie main" >"$state/sources.list"
        local apt=(apt-get "-oDir::Etc::SourceList=$state/sources.list"
            -oDir::Etc::SourceParts=/dev/null "-oDir::State::Lists=$state/lists"
            "-oDir::Cache=$state/cache")
        logged "$state/log" "${apt[@]}" update
        (cd "$state" && logged "$state/log" "${apt[@]}" source --download-only openmpi) || exit
        [[ -f $state/$name && $(checksum "$state/$name") == "$tested_sha256" ]] ||
            die "Debian's source package is not the expected $tested_version; $cure"
        mv "$state/$name" "$cache"
        rm -rf "$state"
    fi
    echo "$cache/$name"
}
