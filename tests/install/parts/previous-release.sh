# shellcheck shell=bash disable=SC2016,SC2034,SC2154 # `run` sets the variables, and inner shells expand some.
# What earlier releases installed: one with only a BTL, and one with the links, but no loader.

released=$scratch/released
step released "the first release installs itself"
if ! git -C "$root" cat-file -e 95d5230 2>/dev/null; then
    verdict="skipped, needs the project's history"
    return
fi
mkdir "$released"
git -C "$root" archive 95d5230 | tar -x --touch -C "$released"
cp -a "$CARGO_BUILD_BUILD_DIR" "$scratch/released-cargo" 2>/dev/null || true
CARGO_BUILD_BUILD_DIR=$scratch/released-cargo says "at full speed" "$released/scripts/install" --user
rm -rf "$scratch/released-cargo"
for copy in removed replaced beside; do cp -a ~ "$scratch/homes/$copy"; done

step released "its install is upgraded whole, and its build folder goes"
mv "$released/build-install" "$clone"
says "Removed $clone/build-install" "$install" --user
[[ ! -e $clone/build-install ]] || fail "the build folder is still there"
holds_only ~ "$(users_files /usr)"
is_installed ./app
earlier_home=$HOME

step removed "its install is removed whole"
says "Removed $HOME/.local/bin/rsamsh" "$install" --user --uninstall --openmpi /usr
holds_only ~ ''

step replaced "the doctor finds its plugin, and the fix upgrades it"
PATH=$earlier_home/.local/bin:$PATH follows_the_doctor "is an earlier release of rsamsh"
holds_only ~ "$(users_files /usr)"

step root "its install for everyone is upgraded whole, and removed whole"
as root 'plugins=$(ompi_info --parsable --path pkglibdir | cut -d : -f 3)
    lay() { cp "$scratch"/homes/beside/.openmpi/components/* "$plugins"; cp "$scratch"/homes/beside/.local/bin/* /usr/bin; }
    lay; says "at full speed" "$install"; is_installed ./app; says Removed "$install" --uninstall
    lay; says Removed "$install" --uninstall; is_not_installed ./app; ! compgen -G "$plugins/*rsamsh*"'

step linked "an install with links and no loader is removed whole, and upgraded whole"
lay_links() {
    mkdir -p ~/.openmpi/components ~/.local/bin
    cp -P "$earlier_home"/.openmpi/components/rsamsh/usr/*.so ~/.openmpi/components
    cp "$earlier_home/.local/bin/rsamsh" ~/.local/bin
    job_is_carried_by rsamsh ./app
}
lay_links
says Removed "$install" --user --uninstall
holds_only ~ ''
lay_links
says "at full speed" "$install" --user
holds_only ~ "$(users_files /usr)"

step beside "the first release goes on serving its Open MPI when rsamsh is installed for another"
says "Kept the earlier rsamsh for the Open MPI in /usr" "$install" --user --openmpi "$complete"
job_is_carried_by rsamsh ./app
is_silent ./app
says "is an earlier release of rsamsh" rsamsh doctor
says Removed "$install" --user --uninstall
holds_only ~ ''
