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
judge_job "a full node" ranks "mem 2.75e7 mem 2.75e7" 0.9
