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
