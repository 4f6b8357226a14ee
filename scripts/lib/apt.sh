# shellcheck shell=bash
# Downloading from Debian's archive without root, and without changing the system's apt state.

# Prints the URL and the suite of each of apt's sources that is Debian's own archive.
debian_suites() {
    command -v apt-get >/dev/null || return 0
    # shellcheck disable=SC2016 # apt expands $(REPO_URI) and $(RELEASE) itself.
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$1 ~ /\/debian(\.list)?\/?$/ && $2 !~ /security/ && !seen[$0]++'
}

# usage: make_apt_state FOLDER [SOURCES]
# Sets the array `apt_options`, with which apt-get and apt-cache keep their lists in FOLDER, and their downloads in
# FOLDER/archives. SOURCES are lines of a sources.list, which replace the system's sources.
make_apt_state() {
    mkdir -p "$1"/{lists,archives}/partial
    apt_options=("-oDir::State::Lists=$1/lists" "-oDir::Cache=$1" -oDebug::NoLocking=1)
    (($# > 1)) || return 0
    printf '%s\n' "$2" >"$1/sources.list"
    apt_options+=("-oDir::Etc::SourceList=$1/sources.list" -oDir::Etc::SourceParts=/dev/null)
}
