# shellcheck shell=sh
# Compute-bound threads at GCC's own OpenMP barrier. The one with half the work is slowed until it
# just arrives. If the heavy one changes at each barrier, the job is still on time.
# quick: --cpus 3
# host: cc -O2 -Wall -Werror -fopenmp "$ROOT/tests/lab/guest/ranks.c" -o openmp-ranks

export OMP_WAIT_POLICY=active
governor performance
taskset -pc 2 $$ >/dev/null
# With fewer CPUs than threads, the runtime would sleep instead of spinning.
launch="taskset -c 0,1 openmp-ranks"
# The heavy thread's step takes 50 ms at full speed.
judge_job unequal "$launch" "cpu 2.2e8 cpu 1.1e8" 7
judge_job taking-turns "env TAKE_TURNS=1 $launch" "cpu 2.2e8 cpu 1.1e8" -1
