# shellcheck shell=sh
# A job whose ranks spin at a barrier finishes within the budget and a point, by the wall clock.
# The daemon has a CPU to itself here; budget-full-node leaves it none.
# full: --cpus 3
# host: cc -O2 -Wall -Werror -pthread "$ROOT/tests/lab/cases/ranks.c" -o ranks
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

governor performance
taskset -pc 2 $$ >/dev/null
# Each rank's step takes 50 ms at full speed.
for ranks in "mem 2.75e7 mem 2.75e7" "mem 2.75e7 cpu 2.2e8"; do
	# shellcheck disable=SC2086 # one word per argument
	free=$(ranks 80 $ranks | cut -d' ' -f1)
	governed "ranks 400 $ranks >took"
	within "$ranks: time in % of that without seeker" "100 * $(cut -d' ' -f1 took) / (5 * $free)" 98 106
	# These ranks spin in no runtime that seeker knows, so waiting looks bound by the clock.
	case $ranks in *cpu*) least=0.3 ;; *) least=0.5 ;; esac
	within "$ranks: mem's share of its best saving" "$(share_of_best mem)" $least 1.2
done
