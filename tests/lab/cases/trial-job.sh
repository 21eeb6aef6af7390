# shellcheck shell=sh
# A trial does not count waiting as work. The light rank of this job is slowed into its slack, so it
# spins less and the job retires fewer instructions, though it is hardly later.
# full: --cpus 3
# host: cc -O2 -Wall -Werror -fopenmp "$ROOT/tests/lab/guest/ranks.c" -o openmp-ranks

export OMP_WAIT_POLICY=active
governor performance
taskset -pc 2 $$ >/dev/null
taskset -c 0,1 openmp-ranks 100000 cpu 2.2e8 cpu 1.1e8 &
seeker trial --for 32s --period 4s -o job --json >trial.json
cat job/verdict.txt
within "the saving, in %" "100 * $(jq .saving.mean trial.json)" 7 30
# An ungoverned step takes 50 ms and 3.3e8 instructions of work.
within "the work that it counts when ungoverned, over the truth" \
	"$(awk -F, '$5 == "0" { work += $7 - $9; ms += $4 - $3 } END { print work / ms }' job/periods.csv) / 6.6e6" 0.98 1.02
within "the slowdown, in %" "100 * $(jq .slowdown.mean trial.json)" -1 6
