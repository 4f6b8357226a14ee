# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables, and inner shells expand some.
# The installer as a new user meets it, with no root. This part is the whole of `run --short`.

step new "an install that is interrupted leaves nothing"
# A mock cargo says through the FIFO `building` that the build has started, and then hangs until it is killed.
mkdir "tmp dir" slow
mkfifo building
printf '#!/bin/sh\n[ "$1" = --version ] || { echo >"%s/building"; exec sleep 600; }\n' "$PWD" >slow/cargo
chmod +x slow/cargo
PATH=$PWD/slow:$PATH TMPDIR="$PWD/tmp dir" setsid "$install" --user 2>/dev/null &
timeout 300 cat building >/dev/null
kill -- -$!
! wait $! || fail "it went on"
holds_only "tmp dir" ''
holds_only ~ ''

step new "scripts/install --user takes no root, shows its steps and their progress, and cleans up"
(
    # This must be the first build, with nothing compiled yet, so that it outlasts the 10 s before progress is shown.
    unset RSAMSH_CACHE XDG_CACHE_HOME
    TMPDIR="$PWD/tmp dir" as user 'is_not_installed ./app; "$install" --user >shown 2>&1 || fail "$(<shown)"'
)
[[ $(grep -o '^\[./6\]' shown | tr -d '\n') == '[1/6][2/6][3/6][4/6][5/6][6/6]' ]] || fail "steps are missing" "$(<shown)"
says "at full speed" cat shown
says "Building [" grep -E '^ +[0-9]+ s: .* [0-9]+/[0-9]+' shown
holds_only "tmp dir" ''
[[ ! $(git -C "$clone" status --porcelain --ignored) ]] || fail "the clone has changed"
holds_only ~ "$(users_files /usr)"

step new "the installed archive of the source holds a whole workspace"
mkdir archive
tar -xf ~/.local/share/rsamsh/source.tar.gz -C archive
says "rsamsh-plugin v$version" cargo tree --locked --offline --manifest-path archive/Cargo.toml --package rsamsh-plugin

step new "without the clone, that install shows its version, runs a job, and uninstalls"
without_source_as user 'has_version "$version"; is_installed ./app
    says "Removed $HOME/.local/bin/rsamsh" ~/.local/share/rsamsh/install --user --uninstall; is_not_installed ./app'
holds_only ~ ''
