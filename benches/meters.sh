#!/bin/bash
# The meters' costs, each beside its rival: meters.sh [timers] [ptop]
set -euo pipefail
seeker=${SEEKER_BIN:?set it to the folder of the release programs}/seeker
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT

timers() {
	echo "# Three timers at 1,000 Hz for 60 s, at once. Target: timerfd drifts under 1 ms."
	"$seeker" power bench --hz 1000 --duration 60s 2>/dev/null
}

# cpu_seconds FILE COMMAND...
cpu_seconds() {
	local TIMEFORMAT='%3U %3S'
	{ time "${@:2}" >/dev/null 2>&1; } 2>&1 | awk '{ print $1 + $2 }' >"$1"
}

# ptop_beside_pidstat WHAT SECONDS_ASLEEP
ptop_beside_pidstat() {
	python3 -c '
import os, signal, sys, time
parent = os.getpid()
for n in range(2000):
    if os.fork() == 0:
        time.sleep(n / 2000)
        while os.getppid() == parent:
            time.sleep(float(sys.argv[1]))
        os._exit(0)
print(flush=True)
signal.pause()' "$2" >"$work/ready" &
	local crowd=$! ours theirs
	until [[ -s $work/ready ]]; do sleep 0.2; done
	sleep 1
	cpu_seconds "$work/ours" "$seeker" ptop 1 --count 10 --format csv &
	ours=$!
	cpu_seconds "$work/theirs" pidstat -urd 1 10 &
	theirs=$!
	wait $ours $theirs
	awk -v what="$1" '{ s[NR] = $1 } END {
		printf "%s: ptop %.3f s, pidstat %.3f s, ratio %.2f\n", what, s[1], s[2], s[1] / s[2] }' \
		"$work/ours" "$work/theirs"
	kill $crowd
	rm "$work/ready"
}

ptop() {
	echo "# CPU time for ten samples of 2,000 processes, at once. Target: a ratio of at most 1."
	ptop_beside_pidstat "all waking every second" 0.9
	ptop_beside_pidstat "all asleep" 15
}

(($#)) || set -- timers ptop
for part; do
	case $part in
	timers) timers ;;
	ptop) ptop ;;
	*) echo "meters.sh: no part $part" >&2 && exit 2 ;;
	esac
done
