#!/bin/bash
# What seekerd costs, beside its peers and its floor: daemon.sh [peers] [scale] [throughput] [lab]
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
seekerd=("${SEEKER_BIN:?set it to the folder of the release programs}/seekerd" --observe --interval 125 --runtime-dir "$work")
rounds=${ROUNDS:-9} pairs=${PAIRS:-200}
cc -O2 -Wall -Wextra -o "$work/floor" "$here/floor.c"
cc -O2 -Wall -Wextra -pthread -o "$work/load" "$here/load.c"

hold() {
	rm -f "$work/ready"
	"$work/load" "$@" >"$work/ready" &
	until [[ -s $work/ready ]]; do kill -0 $! && sleep 0.1; done
}

let_go() {
	jobs -p | xargs -r kill
	wait
}

# cost NAME SECONDS COMMAND...: notes its CPU microseconds per second after start-up, and its resident kB.
cost() {
	"${@:3}" &>/dev/null &
	local pid=$! first
	used() { awk -v now="$EPOCHREALTIME" '{ ns += $1 } END { printf "%.0f %s\n", ns, now }' /proc/$pid/task/*/schedstat; }
	sleep 0.5
	first=$(used)
	sleep "$2"
	echo "$first $(used)" | awk '{ print ($3 - $1) / ($4 - $2) / 1000 }' >>"$work/$1.cpu"
	awk '$1 == "VmHWM:" { print $2 }' /proc/$pid/status >>"$work/$1.kb"
	kill $pid
	wait $pid || :
}

median() { sort -g "$work/$1" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

# ratio WHAT OURS THEIRS TARGET
ratio() {
	awk -v what="$1" -v ours="$(median "$2")" -v theirs="$(median "$3")" -v target="$4" \
		'BEGIN { printf "%-58s %7.0f / %7.0f = %-8.3g target: %s\n", what, ours, theirs, ours / theirs, target }'
}

peers() {
	echo "# CPU microseconds per second, with 2 busy threads and 10,000 sleeping: medians of $rounds rounds."
	hold busy 2
	# The floor runs at the same time, so that a change in the host's speed falls on both.
	for _ in $(seq "$rounds"); do
		cost floor-alone 2 "$work/floor" &
		local floor=$!
		cost alone 2 "${seekerd[@]}"
		wait $floor
		hold asleep 10000
		local crowd=$!
		cost floor 2 "$work/floor" &
		floor=$!
		cost seekerd 2 "${seekerd[@]}"
		wait $floor
		kill $crowd
		wait $crowd || :
	done
	hold asleep 10000
	cost top 4 top -H -b -d 0.125
	cost pidstat 4 pidstat -t 1
	let_go
	ratio "beside top -H -b -d 0.125" seekerd.cpu top.cpu "at most 0.02"
	ratio "beside pidstat -t 1" seekerd.cpu pidstat.cpu "at most 0.1"
	ratio "beside itself with no sleeping threads" seekerd.cpu alone.cpu "at most 1.2"
	ratio "beside the floor" seekerd.cpu floor.cpu "at most 2"
	echo "resident at most: $(sort -g "$work/seekerd.kb" | tail -1) kB; target: under 10 MB"
}

scale() {
	echo "# The same at ten times each size. Neither time nor memory may grow more than ten times."
	if (($(</proc/sys/kernel/pid_max) < 110000)); then
		echo "SKIPPED: 100,000 threads need \`sysctl kernel.pid_max=131072\`"
		return
	fi
	hold busy 2
	hold asleep 10000
	cost small 3 "${seekerd[@]}"
	for _ in {2..10}; do hold asleep 10000; done
	cost sleepers 3 "${seekerd[@]}"
	let_go
	hold busy 20
	cost busy 3 "${seekerd[@]}"
	let_go
	ratio "100,000 sleeping threads beside 10,000: CPU" sleepers.cpu small.cpu "at most 10"
	ratio "100,000 sleeping threads beside 10,000: resident kB" sleepers.kb small.kb "at most 10"
	ratio "20 busy threads beside 2: CPU" busy.cpu small.cpu "at most 10"
	ratio "20 busy threads beside 2: resident kB" busy.kb small.kb "at most 10"
}

median_ratio() { "$here/median-ratio" "$work/$1"; }

# beside_nothing WHAT LOAD TARGET. With `sleep` in the daemon's place, it shows the method's own error.
beside_nothing() {
	for _ in $(seq "$pairs"); do
		"${seekerd[@]}" &>/dev/null &
		"$work/load" "$2" $! >>"$work/$2"
		wait $!
		sleep 10 &
		"$work/load" "$2" $! >>"$work/$2.control"
		wait $! || :
	done
	echo "$1: $(median_ratio "$2"); target: $3"
	echo "  the same with a sleeping process: $(median_ratio "$2.control")"
}

throughput() {
	echo "# Throughput with the daemon over that without: median of $pairs pairs, and its 95 % interval."
	beside_nothing "context switches of a pipe ping-pong" pipe "at least 99 %"
	beside_nothing "a fork loop" fork "at least 99 %"
	beside_nothing "unbroken work" count none
}

lab() {
	echo "# Governing the lab, with its hardware counters."
	"$here/../tests/lab/run" --full --kernel 6.12 cost | sed -n 's/^\(ok  \|FAIL\|note\) \(.* \(per tick\|at rest\).*\)/\2/p; s/^# \(.*--cpus.*\)/\1/p'
}

echo "Events: $("${seekerd[@]}" --duration 10ms 2>&1 | sed -n 's/.*; counting //p')"
(($#)) || set -- peers scale throughput lab
for part; do
	case $part in
	peers) peers ;;
	scale) scale ;;
	throughput) throughput ;;
	lab) lab ;;
	*) echo "daemon.sh: no part $part" >&2 && exit 2 ;;
	esac
done
