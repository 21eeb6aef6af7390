# shellcheck shell=sh
# Compute-bound threads at GCC's own OpenMP barrier. The one with half the work is slowed until it
# just arrives. If the heavy one changes at each barrier, the job is still on time.
# noisy
# full: --cpus 3
# host: cc -O2 -Wall -Werror -fopenmp "$ROOT/tests/lab/cases/ranks.c" -o ranks
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

export OMP_WAIT_POLICY=active
governor performance
taskset -pc 2 $$ >/dev/null
# With fewer CPUs than threads, the runtime would sleep instead of spinning.
launch="taskset -c 0,1 ranks"
# The heavy thread's step takes 50 ms at full speed.
judge_job "unequal threads" "$launch" "cpu 2.2e8 cpu 1.1e8" 0.81
judge_job "taking turns" "env TAKE_TURNS=1 $launch" "cpu 2.2e8 cpu 1.1e8" 1.05
