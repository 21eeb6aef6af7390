#!/bin/sh
# One decision step of each policy, on 128 simulated CPUs and on 1,024.
set -eu
cd "$(dirname "$0")/.."
exec cargo bench --quiet -p seeker-sim --bench decide
