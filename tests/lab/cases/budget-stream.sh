# shellcheck shell=sh
# Processes too brief to measure keep the bound, even on the clock of a task that could go slowly.
# full: --cpus 2 --param domain=2

stream() { echo "timeout 20 sh -c 'while spin cpu --instructions 4e7; do :; done' >/dev/null 2>&1"; }

governor performance
governed performance "$(stream)" "spin mem 20"
assert_bound cpu
governor ondemand
# This governor slows brief work by itself, and that is part of its base time.
side_by_side own "$(stream)"
own=$(figure slowdown cpu)
governed ondemand "$(stream)"
within "a stream's slowdown under ondemand, in %" "100 * (100 + $(figure slowdown cpu)) / (100 + $own) - 100" -10 5.5
