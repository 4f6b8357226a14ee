# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# Upgrading and removing an install of the previous release, which is built from the project's history.

previous_version=0.1.0 previous_commit=0870bf3
step upgraded "release $previous_version installs itself"
if ! git -C "$root" cat-file -e $previous_commit 2>/dev/null; then
    skip "needs the project's history"
    return
fi
mkdir "$scratch/previous"
git -C "$root" archive $previous_commit | tar -x -C "$scratch/previous"
says "at full speed" "$scratch/previous/scripts/install" --user
has_version $previous_version
cp -a ~ "$scratch/homes/removed"

step upgraded "installing again replaces all of it"
says "at full speed" "$install" --user
holds_only ~ "$(users_files /usr)"
has_version "$version"
is_installed ./app

step removed "uninstalling removes all of it"
says "Removed $HOME/.local/bin/rsamsh" "$install" --user --uninstall
holds_only ~ ''
