# shellcheck shell=bash
# A user's ~/.openmpi, which all of their Open MPIs share. plugin/loader.c says how each finds its own build.
# shellcheck source=scripts/lib/openmpi.sh
source "$(dirname "${BASH_SOURCE[0]}")/openmpi.sh"

plugin=mca_btl_rsamsh.so links=(mca_{pml,osc,mpool,coll}_rsamsh.so)
components=$HOME/.openmpi/components user_settings=$HOME/.openmpi/mca-params.conf
builds=$components/rsamsh search_path=$root/cmake/search-path.conf

# Prints the folder of the build for the Open MPI in the prefix $1, which need not exist any more.
build_folder() {
    local own
    own=$("$1/bin/ompi_info" --parsable --path prefix 2>/dev/null | sed -n 's/^path:prefix://p') || true
    echo "$builds$(realpath --canonicalize-missing "${own:-$1}")"
}

has_loader() { grep -qsF "@(#)rsamsh's loader" "$components/$plugin"; }

has_builds() { has_loader && [[ -d $builds && $(find "$builds" -name "$plugin") ]]; }

# A plugin may stand where the loader belongs, as earlier releases put it. It goes on serving the Open MPI that the
# command $1 was built for, unless that has a build already, or is about to get one in the folder $2.
keep_earlier_plugin() {
    local theirs folder
    [[ -f $components/$plugin ]] && ! has_loader || return 0
    theirs=$("$1" --version 2>/dev/null | sed -n 's/^[^(]*(for Open MPI [^ ]* in \(.*\))$/\1/p') || true
    [[ $theirs && -x $theirs/bin/ompi_info ]] || return 0
    folder=$(build_folder "$theirs")
    [[ $folder != "$2" && ! -e $folder/$plugin ]] || return 0
    install -D "$components/$plugin" "$folder/$plugin"
    note "Kept the earlier rsamsh for the Open MPI in $theirs. To upgrade that too, add --openmpi ${theirs@Q}"
}

# Puts the loader $1 in place in one move, as jobs may be starting.
install_loader() {
    local link
    install -D "$1" "$builds/loader"
    mv -f "$builds/loader" "$components/$plugin"
    for link in "${links[@]}"; do ln -sfn "$plugin" "$components/$link"; done
}

# Has the user's ranks look for plugins where Open MPI does by default, if PMIx would send them elsewhere.
mend_search_path() {
    [[ $(search_path_file) ]] || sets_search_path ~/.pmix/mca-params.conf || return 0
    ! grep -qs '^\s*opal_mca_base_component_path' "$user_settings" || return 0
    [[ ! -s $user_settings || ! $(tail -c 1 "$user_settings") ]] || echo >>"$user_settings"
    cat "$search_path" >>"$user_settings"
    note "Added opal_mca_base_component_path to $user_settings, since this mpirun would hide all plugins"
}

restore_search_path() {
    local comment setting
    { read -r comment && read -r setting; } <"$search_path"
    grep -qsxF "$comment" "$user_settings" || return 0
    sed -i --follow-symlinks "/^$comment\$/{N;/\n$setting\$/d}" "$user_settings"
    [[ -s $user_settings || -L $user_settings ]] || rm "$user_settings"
    say "Took rsamsh's lines out of $user_settings"
}
