# shellcheck shell=sh
# A barrier job on every CPU, so that whatever the daemon takes from one rank holds up all of them.
# noisy
# full: --cpus 2
# host: cc -O2 -Wall -Werror -pthread "$ROOT/tests/lab/cases/ranks.c" -o ranks
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

governor performance
# Each step takes 50 ms at full speed.
side_by_side "ranks 100 mem 2.75e7 mem 2.75e7 >free"
free_uj=$(last energy_uj)
governed "ranks 600 mem 2.75e7 mem 2.75e7 >took"
cp /tmp/last truth
within "time by the wall clock, in % of that without seeker" "100 * $(cat took) / (6 * $(cat free))" 98 106
within "energy against that without seeker" "$(last energy_uj) / (6 * $free_uj)" 0 0.9
