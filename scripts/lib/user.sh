# shellcheck shell=bash
# Maintains a user's ~/.openmpi, which all of that user's Open MPIs share. plugin/loader.c explains how each Open MPI
# finds its own build there.
# shellcheck source=scripts/lib/openmpi.sh
source "$(dirname "${BASH_SOURCE[0]}")/openmpi.sh"
# shellcheck source=scripts/lib/layout.sh
source "$(dirname "${BASH_SOURCE[0]}")/layout.sh"

plugin=mca_btl_rsamsh.so links=()
for framework in $linked_frameworks; do links+=("mca_${framework}_rsamsh.so"); done
components=$HOME/$user_plugin_dir user_settings=$HOME/.openmpi/mca-params.conf
builds=$components/$builds_dir search_path=$root/cmake/search-path.conf

# Prints the folder of the build for the Open MPI in the prefix $1. The loader goes by the prefix that Open MPI itself
# reports, so ompi_info is asked. If that Open MPI has been deleted, $1 stands in, so that its build can be uninstalled.
build_folder() {
    local own
    own=$("$1/bin/ompi_info" --parsable --path prefix 2>/dev/null | sed -n 's/^path:prefix://p') || true
    echo "$builds$(realpath --canonicalize-missing "${own:-$1}")"
}

has_builds() { [[ -d $builds && $(find "$builds" -name "$plugin") ]]; }

# Installs the loader $1 under the plugin's names. The rename is atomic, so a starting job never loads half a file.
install_loader() {
    local link
    install -D "$1" "$builds/loader"
    mv -f "$builds/loader" "$components/$plugin"
    for link in "${links[@]}"; do ln -sfn "$plugin" "$components/$link"; done
}

# Appends cmake/search-path.conf to the user's MCA parameters if a PMIx setting would hide all plugins from the ranks
# (see sets_search_path). A search path that the user has set is left alone.
mend_search_path() {
    [[ $(search_path_file) ]] || sets_search_path ~/.pmix/mca-params.conf || return 0
    ! grep -qs '^\s*opal_mca_base_component_path' "$user_settings" || return 0
    [[ ! -s $user_settings || ! $(tail -c 1 "$user_settings") ]] || echo >>"$user_settings"
    cat "$search_path" >>"$user_settings"
    note "Added opal_mca_base_component_path to $user_settings, since this mpirun would hide all plugins"
}

# Removes the two lines that mend_search_path appended, and the file too if nothing else is in it.
restore_search_path() {
    local comment setting
    { read -r comment && read -r setting; } <"$search_path"
    grep -qsxF "$comment" "$user_settings" || return 0
    sed -i --follow-symlinks "/^$comment\$/{N;/\n$setting\$/d}" "$user_settings"
    [[ -s $user_settings || -L $user_settings ]] || rm "$user_settings"
    say "Took rsamsh's lines out of $user_settings"
}
