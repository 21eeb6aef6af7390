# shellcheck shell=sh disable=SC2016
# Memory-bound requests of 0.7 ms, on a CPU that they keep about half busy.
# noisy
# full: --cpus 2 --param mhz=1000,1500,2000,2500,3000
# host: cp "$ROOT/tests/lab/cases/budget-common" . && cc -O2 -o requests "$ROOT/tests/lab/cases/requests.c" -lm
# shellcheck source=/dev/null
. budget-common

share_at_most() { judge mem "for (khz = 1e6; khz <= $1; khz += 5e5) ns += total(\"run_ns.\" khz); print ns / total(\"run_ns\")"; }
serve() { side_by_side "taskset -c 1 requests mem $1 600 393000 >responses"; }

governor performance
taskset -p -c 0 $$ >/dev/null
start --max-slowdown 5% --no-log --json
serve 20
stop
cp daemon.out summary.slowdown
within "the CPU's load" "$(last class.mem.run_ns) / $(last elapsed_ns)" 0.4 0.65
within "the share of their time at 2 GHz or less" "$(share_at_most 2e6)" 0.6 1
assert_bound "a slowdown budget" mem

# Emulation's noise in a response is far more than a budget, so this judges what the queue multiplies.
start --max-latency 10% --no-log --json
serve 20
stop
load=$(judge mem 'print total("base_ns") / truth["elapsed_ns"]')
slower=$(slowdown mem)
within "a latency budget: responses by queueing theory, in % of base" \
	"$slower * (1 - $load) / (1 - $load * $slower / 100)" 99.9 111
within "the share of their time below the top speed" "$(share_at_most 2.5e6)" 0.4 1
echo "note the median response and the 99th percentile, in ms ($(cat responses))"
