# shellcheck shell=bash
# What the tests of installing assert. These functions also work in a shell that `inside` has started.

fail() {
    printf 'FAILED: %s\n' "$@" >&2
    exit 1
}

# usage: says WORDS COMMAND... The command succeeds, and prints those words.
says() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2}" "$output"
    [[ $output == *"$1"* ]] || fail "${*:2} did not say '$1'" "$output"
}

# usage: refuses WORDS COMMAND... The command fails, and prints those words.
refuses() {
    local output
    if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
        fail "${*:2} did not fail with '$1'" "$output"
    fi
}

# usage: job_is_carried_by rsamsh|another MPIRUN-ARGUMENTS... The job passes, with every path on rsamsh or none.
job_is_carried_by() {
    local output ranks
    output=$(OMPI_MCA_btl_rsamsh_stats=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
        timeout 120 mpirun --oversubscribe -n 2 "${@:2}" 2>&1) || fail "mpirun ${*:2}" "$output"
    grep -q '^ok ' <<<"$output" || fail "mpirun ${*:2} did not pass" "$output"
    ranks=$(grep -cE '^rsamsh: rank [01] sends=[1-9].* puts=[1-9][0-9]* gets=[1-9]' <<<"$output" || true)
    case $1 in
    rsamsh) ((ranks == 2)) ;;
    another) [[ $output != *rsamsh:* ]] ;;
    esac || fail "mpirun ${*:2} was not carried by $1" "$output"
}

# usage: is_installed PROGRAM...
is_installed() {
    job_is_carried_by rsamsh "$@"
    job_is_carried_by another --mca btl ^rsamsh "$@"
    says "at full speed" rsamsh doctor
}

is_not_installed() {
    job_is_carried_by another "$@"
    hash -r
    ! command -v rsamsh || fail "the command is still there"
}

export -f fail says refuses job_is_carried_by is_installed is_not_installed
