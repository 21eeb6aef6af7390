# shellcheck shell=sh
# A job whose ranks spin in no runtime that seeker knows finishes within the budget and a point.
# The daemon has a CPU to itself here; budget-full-node leaves it none.
# full: --cpus 3

governor performance
taskset -pc 2 $$ >/dev/null
# Each rank's step takes 50 ms at full speed.
judge_job equal ranks "mem 2.75e7 mem 2.75e7" 10
judge_job unequal ranks "mem 2.75e7 cpu 2.2e8" 2
