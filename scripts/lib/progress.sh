# shellcheck shell=bash
# Showing what a long script is doing.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# usage: announce NUMBER/TOTAL TEXT
announce() { say "[$1] $2"; }

# A line that belongs to the step that was announced last.
note() { say "      $*"; }

# Until its input ends, shows the time taken and the last line of the file $1: in place on a terminal, and
# else on a new line every ten seconds.
follow() {
    local line start=$SECONDS pause=10 format='      %s\n'
    [[ ! -t 2 ]] || pause=1 format='\r\033[K      %s\r'
    while read -r -t $pause || (($? > 128)); do
        line=$(tail -c 2000 "$1" | tr '\r' '\n' | awk '{ gsub(/\033\[[0-9;]*[A-Za-z]/, ""); $1 = $1 } NF { last = $0 } END { print last }')
        line="$((SECONDS - start)) s: $line"
        # shellcheck disable=SC2059
        printf "$format" "${line:0:72}" >&2
    done
    [[ ! -t 2 ]] || printf '\033[K' >&2
}

# Like `logged`, with progress. It returns a failure, and does not exit.
with_progress() {
    logged "$@" | follow "$1"
    return "${PIPESTATUS[0]}"
}
