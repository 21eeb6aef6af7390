# shellcheck shell=sh
# At 5 %, memory-bound work saves nearly all that it can, while work that only looks memory-bound
# keeps its speed. With shared clocks the tasks begin badly paired.
# noisy
# full: --cpus 2
# full: --cpus 2 --param driver=setpolicy
# full: --cpus 2 --param refcycles=0 --param rapl=0
# full: --cpus 4 --param domain=2
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

[ "$(param driver)" = setpolicy ] || governor schedutil
before=$(settings)
if [ "$(param domain)" = 1 ]; then
	governed "spin mem 20" "spin dep 20"
	within "mem's share of its best saving" "$(share_of_best mem)" 0.8 1.05
else
	on() { echo "taskset -c $1 sh -c 'taskset -pc 0-3 \$\$ >/dev/null && exec spin $2 20'"; }
	governed "$(on 0 mem)" "$(on 1 dep)" "$(on 2 mem)" "$(on 3 dep)"
	first=$(($(last cpu0.run_ns.mem) + $(last cpu1.run_ns.mem))) all=$(last class.mem.run_ns)
	within "the share of mem's time on one clock" "($first > $all / 2 ? $first : $all - $first) / $all" 0.7 1
	within "mem's share of its best saving" "$(share_of_best mem)" 0.6 1.05
fi
assert_bound steady mem
assert_bound steady dep
within "the worst slowdown in the summary, in % of base time" \
	"100 + 100 * $(jq .estimated_worst_slowdown.slowdown daemon.out)" 101 105.5
same "governors and limits afterwards" "$(settings)" "$before"
