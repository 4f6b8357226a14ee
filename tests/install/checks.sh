# shellcheck shell=bash
# The assertions of the install tests. The exported ones also work in a shell that `inside` has started.

fail() {
    printf 'FAILED: %s\n' "$@" >&2
    exit 1
}

# usage: says WORDS COMMAND...
# Asserts that COMMAND succeeds, and that its output contains WORDS.
says() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2}" "$output"
    [[ $output == *"$1"* ]] || fail "${*:2} did not say '$1'" "$output"
}

# usage: refuses WORDS COMMAND...
# Asserts that COMMAND fails, and that its output contains WORDS.
refuses() {
    local output
    if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
        fail "${*:2} did not fail with '$1'" "$output"
    fi
}

job() {
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 timeout 120 mpirun --oversubscribe -n 2 "$@"
}

# usage: job_is_carried_by rsamsh|another|declining MPIRUN-ARGUMENTS...
# Asserts that the job passes. With `rsamsh`, both ranks' counters must show sends, puts and gets. With `another`,
# rsamsh must print nothing. With `declining`, each rank must say once that rsamsh is not used.
job_is_carried_by() {
    local output ranks
    output=$(OMPI_MCA_btl_rsamsh_stats=1 job "${@:2}" 2>&1) || fail "mpirun ${*:2}" "$output"
    grep -q '^ok ' <<<"$output" || fail "mpirun ${*:2} did not pass" "$output"
    ranks=$(grep -cE '^rsamsh: rank [01] sends=[1-9].* puts=[1-9][0-9]* gets=[1-9]' <<<"$output" || true)
    case $1 in
    rsamsh) ((ranks == 2)) ;;
    another) [[ $output != *rsamsh:* ]] ;;
    declining) (($(grep -c '^rsamsh: not used: ' <<<"$output") == 2 && $(grep -c rsamsh: <<<"$output") == 2)) ;;
    esac || fail "mpirun ${*:2} was not carried by $1" "$output"
}

# usage: is_installed PROGRAM...
# Asserts that plain mpirun uses rsamsh, that --mca btl ^rsamsh turns it off, and that the doctor finds nothing wrong.
is_installed() {
    job_is_carried_by rsamsh "$@"
    job_is_carried_by another --mca btl ^rsamsh "$@"
    says "at full speed" rsamsh doctor
}

# Asserts that the command, and the five components that every Open MPI has in ompi_info, report the version $1.
has_version() {
    local listing
    says "rsamsh $1 (for Open MPI " rsamsh --version
    listing=$(ompi_info | grep ': rsamsh (' | grep -v 'MCA part:') || true
    (($(grep -cF "Component v$1)" <<<"$listing") == 5)) || fail "ompi_info lacks five components of $1" "$listing"
}

is_not_installed() {
    job_is_carried_by another "$@"
    hash -r
    ! command -v rsamsh || fail "the command is still there"
}

# usage: is_silent PROGRAM...
# Asserts that neither a job nor ompi_info warns about a plugin. Other warnings are allowed, since conda-forge's
# Open MPI may warn about the network, with rsamsh or without.
is_silent() {
    local output
    output=$({ job "$@" && ompi_info --all; } 2>&1 >/dev/null) || fail "mpirun $*" "$output"
    [[ $output != *rsamsh* && $output != *mca*base* ]] || fail "mpirun $* or ompi_info complained" "$output"
}

# usage: apply_fixes WORDS
# Asserts that the doctor's report contains WORDS, and runs its fixes in this shell exactly as they are printed.
apply_fixes() {
    local output fixes fix
    output=$(rsamsh doctor) || true
    [[ $output == *"$1"* ]] || fail "the doctor did not say '$1'" "$output"
    mapfile -t fixes < <(sed -n 's/^ *fix: //p' <<<"$output" | uniq)
    for fix in "${fixes[@]}"; do
        eval "$fix" >fix.log 2>&1 || fail "$fix" "$(<fix.log)"
    done
}

# Like apply_fixes, and also asserts that the doctor finds nothing wrong afterwards.
follows_the_doctor() {
    apply_fixes "$1"
    says "at full speed" rsamsh doctor
}

# usage: holds_only FOLDER LINES
# Asserts that LINES name exactly the files and links below FOLDER, in any order.
holds_only() {
    local difference
    difference=$(diff <(printf %s "$2" | sort) <(find "$1" -not -type d -printf '%P\n' | sort)) ||
        fail "$1 does not hold what it should" "$difference"
}

# Prints the files in the home of a user who has installed rsamsh for the Open MPIs in these prefixes.
users_files() {
    local prefix
    printf '%s\n' .local/{bin/rsamsh,share/rsamsh/{install,source.tar.gz}} .openmpi/components/mca_{btl,coll,mpool,osc,part,pml}_rsamsh.so
    for prefix in "$@"; do
        printf '%s\n' ".openmpi/components/rsamsh$(realpath "$prefix")"/mca_{btl,coll,mpool,osc,part,pml}_rsamsh.so
    done
}

export -f fail says refuses job job_is_carried_by is_installed has_version is_not_installed is_silent apply_fixes \
    follows_the_doctor
