# shellcheck shell=bash
# Asking an installed Open MPI about itself.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Reads what the Open MPI in the prefix $1 knows, for openmpi_says.
read_openmpi() {
    openmpi_info=$("$1/bin/ompi_info" --parsable --all 2>/dev/null) ||
        die "there is no working Open MPI in '$1'; name the folder that holds bin/ompi_info"
}

# Prints the value of a key such as path:libdir.
openmpi_says() {
    sed -n "/^$1:/{s///p;q}" <<<"$openmpi_info"
}

# Prints the prefix of the PMIx that it runs with, if it links to one.
pmix_prefix() {
    local library
    library=$(ldd "$(openmpi_says path:libdir)/libopen-pal.so" 2>/dev/null | awk '$1 ~ /^libpmix/ { print $3 }' || true)
    [[ ! -e $library ]] || realpath --canonicalize-missing "$library/../.."
}

# Whether this file of PMIx's sets a search path for its plugins, as Debian 13's does. Since 5.0, mpirun hands
# that to the ranks as Open MPI's, and they then find no plugin. cmake/search-path.conf undoes it.
sets_search_path() {
    [[ $(openmpi_says ompi:version:full) != 4.* ]] && grep -qs '^\s*mca_base_component_path\s*=' "$1"
}

# Prints where search-path.conf must go to serve all users, if it is needed.
search_path_file() {
    local folder pmix
    pmix=$(pmix_prefix)
    [[ $pmix ]] || return 0
    for folder in "$pmix"/{etc,share}; do
        ! sets_search_path "$folder/pmix-mca-params.conf" || { echo "$folder/pmix-mca-params-override.conf" && return; }
    done
}
