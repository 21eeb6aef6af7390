#!/bin/sh
# One decision step of each policy, on simulated machines of 128 to 8,192 CPUs.
set -eu
cd "$(dirname "$0")/.."
exec cargo bench --quiet -p seeker-sim --bench decide -- "$@"
