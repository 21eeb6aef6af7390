# shellcheck shell=sh
# Processes too brief to measure keep the bound, even on the clock of a task that could go slowly.
# full: --cpus 2 --param domain=2
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

stream() { echo "timeout 20 sh -c 'while spin cpu --instructions 4e7; do $1; done' >/dev/null 2>&1"; }

governor performance
governed "$(stream :)" "spin mem 20"
assert_bound "a stream under performance" cpu
governor ondemand
# This governor slows brief work by itself, and that is part of its base time.
side_by_side "$(stream : | sed 's/timeout 20/timeout 5/')"
own=$(slowdown cpu)
governed "$(stream :)"
within "a stream under ondemand: time in % of base time" "100 * $(slowdown cpu) / $own" 90 105.5
