# shellcheck shell=sh disable=SC3043,SC2154
# The classic policy follows a lone task: one that is pinned, and one that changes phase.
# noisy
# full: --cpus 4
# full: --cpus 4 --param driver=setpolicy
# full: --cpus 4 --param clock=2
# full: --cpus 4 --param little=2
# host: cp "$ROOT/tests/lab/cases/classic-common" .
# shellcheck source=/dev/null
. classic-common

start --delta 4 --interval 125 --init-layout 0,0,0,0 --no-log
taskset -c 3 spin cpu 600 &
pinned=$!
sleep 2
watch_for 1
within "a pinned task's time in the top two states" "$(share cpu "$fast")" 0.9 1
same "its mask" "$(mask $pinned)" 3
kill $pinned
stop

# Crossing from one end to the other takes three intervals, a fifth of a phase.
start --delta 4 --interval 125 --no-log
spin cpu,mem 600 --phase 2000 &
sleep 2
watch_for 4
within "compute phases' time in the top two states" "$(share cpu "$fast")" 0.6 1
within "memory phases' time in the bottom two" "$(share mem "$slow")" 0.6 1
stop
