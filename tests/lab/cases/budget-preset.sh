# shellcheck shell=sh
# A short run on a model of a real machine: memory-bound work keeps the bound and saves energy.
# `budget-machines` has the stricter targets.
# noisy
# quick: --cpus 3 --preset hybrid-laptop
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

governor performance
before=$(settings)
governed "taskset -c 0 spin mem 20"
within "mem runs, for this share of its time" "$(last class.mem.run_ns) / 20e9" 0.9 1.05
assert_bound alone mem
within "energy against the base" "$(energy_against_base mem)" 0 0.95
echo "note mem's share of its best saving ($(share_of_best mem))"
within "lifts that were timed" "$(jq .calibration.lifts daemon.out)" 5 1e9
same "governors and limits afterwards" "$(settings)" "$before"
