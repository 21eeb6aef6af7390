# shellcheck shell=sh disable=SC2154
# A light load costs no more energy than under the machine's own governor, and an idle machine
# is left at rest with its ceilings lifted.
# full: --cpus 2

governor schedutil
before=$(settings)
# Bursts of about 20 ms, twice a second.
load="timeout 12 sh -c 'while spin mix --instructions 3e7; do sleep 0.5; done' >/dev/null 2>&1"
power() { echo "($(last energy_uj) / $(last elapsed_ns))"; }
side_by_side own "$load"
own=$(power)
governed light "$load"
within "power under a light load, against schedutil" "$(power) / $own" 0 1.01

start --max-slowdown 5% --no-log
spin mem 2
sleep 1
same "the ceilings of an idle machine" "$(settings)" "$before"
wakes() { awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }' /proc/"$daemon"/task/*/status; }
first=$(wakes)
sleep 10
within "wake-ups a second on an idle machine" "($(wakes) - $first) / 10" 0 2
side_by_side new "spin cpu 1"
within "the slowdown of a second of new work, with an allowance of 50 ms, in %" "$(figure slowdown cpu)" -0.1 11
stop
