# shellcheck shell=bash
# Counting tests as passed, failed or skipped, and judging the skips.

# Starts to count, and has the script end with the totals.
start_tally() {
    tally=$(mktemp -d)
    export RSAMSH_SKIPS=$tally/skips
    mkdir "$RSAMSH_SKIPS"
    : >"$tally/verdicts"
    trap 'end_tally $?' EXIT
}

# usage: record passed|failed|skipped TEST [REASON]
record() {
    printf '%s\t%s\t%s\n' "$1" "$2" "${3-}" >>"$tally/verdicts"
    echo "test $2 ... $1${3:+, $3}"
}

# Runs a command, and counts the lines `test NAME ... VERDICT` that it prints. Rust's harness calls a test
# that skips itself ok, so that leaves its reason in a file of its name.
counted() {
    local line name
    "$@" | while IFS= read -r line; do
        if [[ ! $line =~ ^test\ (.+)\ \.\.\.\ (ok|FAILED|ignored|skipped)(, (.*))?$ ]]; then
            [[ $line == 'test result: '* ]] || printf '%s\n' "$line"
            continue
        fi
        name=${BASH_REMATCH[1]}
        if [[ ${BASH_REMATCH[2]} == FAILED ]]; then
            record failed "$name"
        elif [[ ${BASH_REMATCH[2]} != ok ]]; then
            record skipped "$name" "${BASH_REMATCH[4]:-for no stated reason}"
        elif [[ -f $RSAMSH_SKIPS/$name ]]; then
            record skipped "$name" "$(<"$RSAMSH_SKIPS/$name")"
            rm "$RSAMSH_SKIPS/$name"
        else
            record passed "$name"
        fi
    done
}

# Prints whether the machine `has` or `lacks` what a reason names, or nothing if that is up to the build.
# It shares no code with the tests, so that a fault in theirs cannot excuse itself.
probe() {
    local unshare=(unshare --mount)
    ((EUID == 0)) || unshare+=(--user --map-root-user)
    case $1 in
    'needs root') ((EUID == 0)) ;;
    'needs x86-64') [[ $(uname -m) == x86_64 ]] ;;
    'needs namespaces') "${unshare[@]}" true ;;
    'needs network namespaces')
        PATH=$PATH:/usr/sbin:/sbin "${unshare[@]}" --net sh -c 'ip link add a type bridge && ip link add type veth'
        ;;
    *) return 0 ;;
    esac 2>/dev/null && echo has || echo lacks
}

# Fails each test that was skipped for something that this machine has, or in every configuration.
check_skips() {
    local verdict name reason
    local -A is_accounted_for=() faults=()
    while IFS=$'\t' read -r verdict name reason; do
        case $verdict:$(probe "$reason") in
        skipped:has) faults[$name]="it was skipped, but this machine has ${reason#needs }" ;;
        skipped:) : "${is_accounted_for[$name]:=no}" ;;
        *) is_accounted_for[$name]=yes ;;
        esac
    done <"$tally/verdicts"
    for name in "${!is_accounted_for[@]}"; do
        [[ ${is_accounted_for[$name]} == yes ]] || : "${faults[$name]:=it ran in no configuration}"
    done
    for name in "${!faults[@]}"; do record failed "$name" "${faults[$name]}"; done
    ((${#faults[@]} == 0))
}

count() { grep -c "^$1" "$tally/verdicts" || true; }

# A build, a linter or a crash that ends the script with the status $1 counts as one failure.
end_tally() {
    (($1 == 0 || $(count failed) > 0)) || record failed "${0##*/}" "it stopped with status $1"
    echo "$(count passed) passed, $(count failed) failed, $(count skipped) skipped"
    rm -rf "$tally"
}
