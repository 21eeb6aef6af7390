#!/bin/bash
# What watching real servers costs them, with a control: services.sh
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/../tests/system/common"
# shellcheck source=tests/system/servers
. "$root/tests/system/servers"
pairs=${PAIRS:-150} slice=0.1

# Each request takes the same packets, so those on loopback show the throughput at any moment.
packets() { read -r count </sys/class/net/lo/statistics/rx_packets && echo "$count $EPOCHREALTIME"; }

# pair COMMAND...: the rate of packets just before the command is stopped, and just after.
pair() {
	"$@" &>/dev/null &
	local pid=$! marks
	sleep 0.3
	marks=$(packets && sleep $slice && packets)
	kill $pid && wait $pid
	echo "$marks" "$(packets && sleep $slice && packets)" | xargs | awk '{ print ($3 - $1) / ($4 - $2), ($7 - $5) / ($8 - $6) }'
}

echo "# Throughput with seekerd --observe --max-latency 5% over that without: median of $pairs pairs, and its 95 % interval."
for server in redis postgresql nginx; do
	"start_$server" >/dev/null
	"load_$server" $((pairs * 2 + 10)) >/dev/null 2>&1 &
	load=$!
	for _ in $(seq "$pairs"); do
		pair seekerd --observe --max-latency 5% --no-log --runtime-dir "$work/run" >>"$server.rates"
		pair sleep 10 >>"$server.control"
	done 2>/dev/null
	stop_all "$load"
	echo "$server: $("$root/benches/median-ratio" "$server.rates"); target: at least 99 %"
	echo "  the same with a sleeping process: $("$root/benches/median-ratio" "$server.control")"
done
