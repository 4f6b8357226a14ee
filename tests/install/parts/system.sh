# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# Installing for all users: with scripts/install, with CMake, and from CPack's .deb and tarball.

step root "scripts/install installs for everyone, and uninstalls"
as root 'says "at full speed" "$install"; is_installed ./app
    says "Removed /usr/share/rsamsh" "$install" --uninstall; is_not_installed ./app'

step root "cmake builds and packs"
says "Building for Open MPI" cmake -S "$clone" -B "$clone/build"
says "Built target mca_btl_rsamsh" cmake --build "$clone/build"
says ".deb generated" cmake --build "$clone/build" --target package
cp "$clone"/build/rsamsh{"_${version}_"*.deb,"-$version-"*.tar.gz} .

step root "cmake installs and uninstalls"
as root 'says "Installing: /usr/bin/rsamsh" cmake --install "$clone/build"; is_installed ./app
    says "Removing" cmake --build "$clone/build" --target uninstall; is_not_installed ./app'
rm -rf "$clone/build"

step root "the .deb names what it depends on"
for dependency in 'libopenmpi3 (>= 4.1' 'libopenmpi3 (<< 4.2~)' openmpi-bin 'libc6 (>='; do
    says "$dependency" dpkg-deb --field rsamsh_*.deb Depends
done

step root "without the clone, the .deb runs a job, and is removed"
without_source_as root 'says "Setting up rsamsh ($version)" dpkg --install rsamsh_*.deb; has_version "$version"; is_installed ./app
    says "Removing rsamsh" dpkg --remove rsamsh; is_not_installed ./app'

step root "without the clone, the doctor's fix rebuilds a damaged plugin for everyone"
without_source_as root 'says "Setting up rsamsh" dpkg --install rsamsh_*.deb
    echo text >"$(dpkg --listfiles rsamsh | grep mca_btl)"
    follows_the_doctor "fix: /usr/share/rsamsh/install --openmpi /usr"; is_installed ./app'

step tarball "without the clone, the tarball runs a job from anywhere, and can be installed"
mkdir ~/.local
tar -xf rsamsh-*.tar.gz -C ~/.local --strip-components=1
without_source_as user 'job_is_carried_by rsamsh --mca opal_mca_base_component_path "$HOME/.local/lib/openmpi:SYSTEM_DEFAULT" ./app
    follows_the_doctor "fix: install -D"; is_installed ./app'
