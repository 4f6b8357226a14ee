# shellcheck shell=bash
# Every recipe in this folder sources this file first. A recipe's arguments are a launcher, such as `mpirun -n 2`, and
# it prints `answer X` and `seconds X`. This file moves it to a temporary folder, and shows the logs there if it fails.
set -euo pipefail
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 LC_ALL=C
work=$(mktemp -d)
trap '(($? == 0)) || tail -n 30 "$work"/*.log >&2; rm -rf "$work"' EXIT
cd "$work"
