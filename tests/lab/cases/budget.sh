# shellcheck shell=sh
# At 5 %, memory-bound work saves energy, while work that only looks memory-bound
# keeps its speed. With shared clocks the tasks begin badly paired.
# full: --cpus 2
# full: --cpus 2 --param driver=setpolicy
# full: --cpus 2 --param refcycles=0 --param rapl=0
# full: --cpus 4 --param domain=2

[ "$(param driver)" = setpolicy ] || governor schedutil
before=$(settings)
if [ "$(param domain)" = 1 ]; then
	governed steady "spin mem 30" "spin dep 30"
else
	on() { echo "taskset -c $1 sh -c 'taskset -pc 0-3 \$\$ >/dev/null && exec spin $2 30'"; }
	governed steady "$(on 0 mem)" "$(on 1 dep)" "$(on 2 mem)" "$(on 3 dep)"
fi
assert_saving mem
assert_bound mem
assert_bound dep
within "the worst slowdown in the summary, in %" "100 * $(jq .estimated_worst_slowdown.slowdown daemon.out)" 1 5.5
same "governors and limits afterwards" "$(settings)" "$before"
