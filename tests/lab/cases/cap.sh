# shellcheck shell=sh disable=SC2154,SC2016,SC3043
# A power cap, by the lab's true energy, on a compute-bound task beside a memory-bound one.
# noisy
# full: --cpus 3
# full: --cpus 3 --preset skylake --param smt_percent=0
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

limit=/sys/class/powercap/intel-rapl:0/constraint_0_power_limit_uw
if [ "$(param driver)" = table ]; then first=15 second=12; else first=13 second=10; fi

# watch SECONDS: sets $least and $most to the mean power of the seconds that end each quarter second.
watch() {
	local ns uj
	for _ in $(seq $(($1 * 4 + 1))); do
		{ read -r _ ns && read -r _ uj; } </proc/lab_truth
		echo "$ns $uj"
		usleep 250000
	done >energy
	read -r least most <<-END
		$(awk '{ ns[NR] = $1; uj[NR] = $2 } NR > 4 { print 1e3 * ($2 - uj[NR - 4]) / ($1 - ns[NR - 4]) }' energy |
			sort -n | sed -n '1p; $p' | xargs)
	END
}

# kept WATTS SECONDS
kept() {
	watch "$2"
	within "the highest second, over a cap of $1 W" "$most / $1" 0.95 1.02
	within "the lowest" "$least / $1" 0.95 1.02
}

[ "$(param driver)" = setpolicy ] || governor performance
before="$(settings) $(cat $limit)"
taskset -c 0 spin cpu 1000 &
taskset -c 2 spin mem 1000 &
taskset -p -c 1 $$ >/dev/null
start --power-cap "${first}W" --no-log --json
sleep 1
truth --reset
kept $first 20
snapshot
one_speed=$(judge cpu '
	watts = truth["energy_uj"] / truth["elapsed_ns"] * 1e6
	for (key in truth) if (sub("^class\\.cpu\\.steady_mw\\.", "", key)) {
		mw[key] = truth["static_mw"] + total("steady_mw." key) + truth["class.mem.steady_mw." key]
		if (mw[key] <= watts && key + 0 > slow + 0) slow = key
		if (mw[key] > watts && (!quick || key + 0 < quick + 0)) quick = key
	}
	share = (watts - mw[slow]) / (mw[quick] - mw[slow])
	pace = share * total("steady_per_ms." quick) + (1 - share) * total("steady_per_ms." slow)
	print 100 * total("instructions") / (total("base_ns") / 1e6) / pace - 100')
for kind in cpu mem; do
	within "$kind's slowdown, over the $one_speed % of one speed for all" "($(slowdown $kind) - 100) / $one_speed" 0 0.5
done

seeker cap $second
sleep 1
kept $second 6
same "status says that it binds" "$(seeker status --json | jq -c '.power_cap | [.watts, .binding]')" "[$second,true]"
seeker cap 5.5
hears "is out of reach"
stop

start --power-cap 1000 --power-backstop --no-log
seeker cap $second
seeker pause
same "a pause gives the hardware's limit back" "$(settings) $(cat $limit)" "$before"
seeker resume
sleep 0.5
kill -STOP "$daemon"
for file in "$cpus"/cpufreq/policy*/scaling_max_freq; do echo 2147483647 >"$file"; done
sleep 2
watch 3
within "the backstop holds a stalled daemon's machine" "$most / $second" 0.95 1.1
kill -KILL "$daemon"
wait "$daemon" 2>/dev/null
seeker restore
same "all is restored after SIGKILL" "$(settings) $(cat $limit)" "$before"
