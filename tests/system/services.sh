#!/bin/bash
# `seekerd --observe` against perf's own sampling of real servers' CPU time. A cgroup's account also
# holds each wake-up from idle, which no sampler sees, so in a virtual machine it is some per cent more.
# Timed: this needs root, and two idle CPUs.
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
# shellcheck source=tests/system/servers
. "$root/tests/system/servers"
need linux-perf
export SEEKER_RUNTIME_DIR=$work/run

# Prints the server's CPU seconds by seeker, and by its cgroup.
both() {
	seeker status --json | jq --arg path "$cgroup" '[.cgroups[] | select(.path == $path).cpu_seconds] | add // 0'
	awk '$1 == "usage_usec" { print $2 / 1e6 }' "$unified$cgroup/cpu.stat"
}

# Prints its CPU seconds by perf, until the process $1 ends. Each CPU has a period of its own, since
# timers in step with each other or with the kernel's tick misread a server by several per cent.
by_perf() {
	local cpu
	for cpu in $(lscpu --online --parse=cpu | grep -v '^#'); do
		{
			perf record -q -C "$cpu" --all-cgroups -e cpu-clock -c $((1003000 + 1100 * cpu)) -o "samples.$cpu" \
				-- tail --pid "$1" -f /dev/null
			perf report -i "samples.$cpu" --stdio --show-total-period --sort cgroup
		} &
	done | awk -v path="$cgroup" '$3 == path { ns += $2 } END { print ns / 1e9 }'
}

for server in redis postgresql nginx; do
	"start_$server"
	seekerd --observe --max-latency 5% --no-log >/dev/null 2>"seekerd.$server" &
	daemon=$!
	eventually 10 "seekerd starts" seeker status
	before=$(both)
	("load_$server" 30) >"load.$server" 2>&1 &
	sampled=$(by_perf $!)
	sleep 2
	read -r seen_before true_before seen true < <(echo "$before $(both)" | xargs)
	within "$server ran, for so many seconds" "$true - $true_before" 5 120
	within "its CPU time by seeker, over that by perf" "($seen - $seen_before) / $sampled" 0.97 1.03
	within "and over that by its cgroup" "($seen - $seen_before) / ($true - $true_before)" 0.9 1.03
	stop_all $daemon
done
finish
