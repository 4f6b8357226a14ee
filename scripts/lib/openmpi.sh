# shellcheck shell=bash
# Queries an installed Open MPI through its ompi_info.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Runs the ompi_info of the prefix $1 once, and keeps its output in $openmpi_info for openmpi_says.
read_openmpi() {
    openmpi_info=$("$1/bin/ompi_info" --parsable --all 2>/dev/null) ||
        die "there is no working Open MPI in '$1'; name the folder that holds bin/ompi_info"
}

# Prints the value of the ompi_info key $1, such as path:libdir. read_openmpi must have run.
openmpi_says() {
    sed -n "/^$1:/{s///p;q}" <<<"$openmpi_info"
}

# Prints the prefix of the PMIx library that Open MPI links to, or nothing if it links to none.
pmix_prefix() {
    local library
    library=$(ldd "$(openmpi_says path:libdir)/libopen-pal.so" 2>/dev/null | awk '$1 ~ /^libpmix/ { print $3 }' || true)
    [[ ! -e $library ]] || realpath --canonicalize-missing "$library/../.."
}

# Succeeds if the PMIx parameter file $1 sets mca_base_component_path, as Debian 13's does. From Open MPI 5.0 on,
# mpirun passes that value to the ranks as Open MPI's own search path, and the ranks then find no plugin.
# cmake/search-path.conf restores the default.
sets_search_path() {
    [[ $(openmpi_says ompi:version:full) != 4.* ]] && grep -qs '^\s*mca_base_component_path\s*=' "$1"
}

# Prints the path at which cmake/search-path.conf must be installed to serve all users, or nothing if PMIx sets no
# search path.
search_path_file() {
    local folder pmix
    pmix=$(pmix_prefix)
    [[ $pmix ]] || return 0
    for folder in "$pmix"/{etc,share}; do
        ! sets_search_path "$folder/pmix-mca-params.conf" || { echo "$folder/pmix-mca-params-override.conf" && return; }
    done
}
