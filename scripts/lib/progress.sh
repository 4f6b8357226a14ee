# shellcheck shell=bash
# Shows the user what a long-running script is doing.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# usage: announce NUMBER/TOTAL TEXT
announce() { say "[$1] $2"; }

# Prints a line indented under the step that was announced last.
note() { say "      $*"; }

# Shows the elapsed time and the last line of the file $1 until standard input ends. On a terminal the line is
# redrawn every second; elsewhere a new line is printed every ten seconds.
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

# usage: with_progress LOG COMMAND...
# Runs COMMAND like `logged`, and shows its progress. Unlike `logged`, it returns a failure instead of exiting.
with_progress() {
    logged "$@" | follow "$1"
    return "${PIPESTATUS[0]}"
}
