# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# How the installer gets Open MPI's source and headers, and which input it refuses before it builds anything.

# Runs the function $1 of scripts/lib/source.sh for the Open MPI release $2, and downloads into the folder `fetched`.
fetch() {
    rm -rf fetched && mkdir fetched
    bash -euo pipefail -c 'source "$clone/scripts/lib/source.sh"; "$@" "$PWD/fetched" "$PWD/fetched/log"' fetch "$@"
}

step refused "bad input is refused"
refuses "there is no option '--usr'" "$install" --usr
refuses "--openmpi needs a path" "$install" --openmpi --user
refuses "no working Open MPI in '/nowhere'" "$install" --openmpi=/nowhere
as user 'refuses "Pass --user, which takes no root" "$install"'
TMPDIR=/nowhere refuses "set TMPDIR to a folder that you can write" "$install" --user
mkdir noexec
TMPDIR=$PWD/noexec refuses "programs cannot run in $PWD/noexec" \
    "$inside" sh -c 'mount -t tmpfs -o noexec none noexec && "$install" --user'

step refused "a tarball that is named must be Open MPI's, and nothing is fetched in its place"
tar -czf other.tar.gz app.py
refuses "is not a release tarball of Open MPI" "$install" --user --openmpi "$conda" --tarball other.tar.gz
refuses "cannot read" "$install" --user --openmpi "$conda" --tarball missing.tar.gz
refuses "-DOPENMPI_TARBALL=openmpi-5.0.7.tar.bz2" cmake -S "$clone" -B "$scratch/refused" "-DOPENMPI_PREFIX=$conda"
[[ ! -s requests ]] || fail "something was fetched"

step refused "a download that is missing, cut off or has the wrong checksum is refused, and leaves only a log"
mkdir downloads
for trouble in 'nothing:returned error: 404' 'cut:was cut off' 'whole:has the wrong checksum' 'unsized:has the wrong checksum'; do
    APT_CONFIG=$not_debian RSAMSH_OPENMPI_MIRROR=" $mirror/${trouble%%:*}/ " TMPDIR=$PWD/downloads \
        refuses "${trouble#*:}" "$install" --user --openmpi "$conda"
    says "GET /${trouble%%:*}/v5.0/openmpi-5.0.7.tar.bz2 " cat requests
done
holds_only downloads "$(cd downloads && printf '%s\n' rsamsh-install.*.log)"
holds_only ~ ''
holds_only "$RSAMSH_CACHE" ''

step refused "a release with no known checksum is taken with a warning, unless it is cut off"
RSAMSH_OPENMPI_MIRROR=$mirror/whole says "knows no checksum for this release" fetch fetch_source 6.0.99
cmp fetched/openmpi-6.0.99.tar.bz2 "$tarball"
RSAMSH_OPENMPI_MIRROR=$mirror/unsized says "knows no checksum" fetch fetch_release 6.0.99
refuses "if it is cut off or damaged" "$install" --user --openmpi "$conda" --tarball fetched/openmpi-6.0.99.tar.bz2

step refused "Debian's source of another suite is taken only with its known checksum"
says "Fetching Debian's source package openmpi 5.0.7-" fetch fetch_source 5.0.7
cmp "fetched/${tarball##*/}" "$tarball"
sed -i '/trixie/s/^..../0000/' "$clone/scripts/lib/checksums"
refuses "is not the file that was expected" fetch fetch_source 5.0.7
git -C "$clone" checkout --quiet scripts/lib/checksums

step refused "the tarball fills a gap in the headers, as Debian 13 has one"
gap=("$inside" --without "$complete/include/openmpi/opal/mca/threads/pthreads"
    "$clone/scripts/openmpi-headers" "$complete" "$scratch/gap")
refuses "threads_pthreads" "${gap[@]}"
says "$complete/include/openmpi:" "${gap[@]}" "$tarball"
