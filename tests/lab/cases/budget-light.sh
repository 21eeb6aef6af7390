# shellcheck shell=sh disable=SC2154
# A light load costs no more energy than under the machine's own governor, and an idle machine
# is left at rest with its ceilings lifted.
# noisy
# full: --cpus 2
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

governor schedutil
before=$(settings)
# Bursts of about 20 ms, twice a second.
load="timeout 12 sh -c 'while spin mix --instructions 3e7; do sleep 0.5; done' >/dev/null 2>&1"
power() { echo "($(last energy_uj) / $(last elapsed_ns))"; }
side_by_side "$load"
own=$(power)
governed "$load"
within "power under a light load, against schedutil" "$(power) / $own" 0 1.01

start --max-slowdown 5% --no-log
spin mem 2
sleep 1
same "the ceilings of an idle machine" "$(settings)" "$before"
wakes() { awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }' /proc/"$daemon"/task/*/status; }
first=$(wakes)
sleep 10
within "wake-ups a second on an idle machine" "($(wakes) - $first) / 10" 0 2
side_by_side "spin cpu 1"
within "a second of new work, in % of base time, with its two quanta" "$(slowdown cpu)" 99.9 111
stop
