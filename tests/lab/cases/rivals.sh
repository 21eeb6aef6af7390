# shellcheck shell=sh disable=SC2154,SC2086,SC3043
# Other programs' caps, floors and governors stand, and seeker's own values never become theirs.
# full:
p=$cpus/cpufreq/policy1
faults=/sys/module/lab/parameters
budget="--max-slowdown 15 --no-log"
slowed() { runs_at 1 1100000 "${1:-the task is slowed}"; }
# save: reads until it has caught seeker's lowest ceiling, or its governor. Then it writes its own.
save() {
	until read -r limit <"$p/scaling_max_freq" && read -r chosen <"$p/scaling_governor" &&
		{ [ "$limit" = 1100000 ] || [ "$chosen" = userspace ]; }; do :; done
	echo conservative >"$p/scaling_governor"
	echo 1700000 >"$p/scaling_max_freq"
}
write_back() { echo "$limit" >"$p/scaling_max_freq" && echo "$chosen" >"$p/scaling_governor"; }
of_policy() { cat "$p/scaling_governor" "$p/scaling_max_freq" | xargs; }
uncap() { echo 2200000 >"$p/scaling_max_freq" && sleep 0.2; }
governor performance
before=$(settings)
taskset -c 1 spin mem 300 &

for options in "$budget" "--delta 4 --interval 125 --no-log"; do
	start $options
	slowed
	save
	sleep 2
	same "a job's own settings stand" "$(of_policy)" "conservative 1700000"
	write_back
	eventually 3 "what it saved is replaced by the original" is "performance 2200000" of_policy
	stop
	same "and all is back" "$(settings) $(ls /run/seeker)" "$before lock"
done

start $budget
slowed
save
hears "policy1 has been quiet"
slowed "the policy is taken back during a long job"
write_back
stop
same "all is back after that job too" "$(settings) $(ls /run/seeker)" "$before lock"

start $budget
slowed
save
stop
same "a job that outlasts the daemon is warned of" "$(grep -c 'may have saved' daemon.err)" 1
write_back
sleep 0.2
seeker restore
same "and seeker restore puts it right" "$(settings) $(ls /run/seeker)" "$before lock"

start $budget
slowed
echo junk 2>/dev/null >"$p/scaling_max_freq"
sleep 0.3
read -r floor <"$p/scaling_min_freq" && echo "$floor" >"$p/scaling_min_freq"
sleep 0.5
same "a refused write, and one that changes nothing, are no conflict" "$(grep -c another daemon.err)" 0
slowed
echo 1100000 >"$p/scaling_max_freq"
hears "another program wrote $p/scaling_max_freq"
stop
same "a cap at seeker's own value stands" "$(of_policy)" "performance 1100000"
uncap

echo 2000000 >"$p/scaling_max_freq"
sleep 0.2
start $budget
echo 1400 >$faults/thermal_mhz
seeker pause && seeker resume
echo 0 >$faults/thermal_mhz
stop
same "a known cap outlasts a pause under a thermal limit" "$(of_policy) $(grep -c 'is now lost' daemon.err)" "performance 2000000 0"
echo 1400 >$faults/thermal_mhz
sleep 0.2
start $budget
hears "hides any higher cap"
echo 0 >$faults/thermal_mhz
stop
same "the thermal limit is not made to last" "$(settings)" "$before"
start $budget
for order in pause resume; do
	echo 1400 >$faults/thermal_mhz
	seeker $order &
	sleep 0.25
	echo 0 >$faults/thermal_mhz
	wait $!
done
stop
same "nor is one that passes while seeker looks at it" "$(settings)" "$before"

for options in "$budget" "--delta 4 --interval 125 --no-log"; do
	echo 2200000 >"$p/scaling_min_freq"
	sleep 0.2
	start $options
	hears "leave it a single speed"
	echo 1100000 >"$p/scaling_min_freq"
	slowed "a floor that is lowered later is followed"
	stop
done

governor powersave
same "the doctor warns of powersave" "$(seeker doctor | grep -c 'Warning: the powersave governor')" 1
seekerd $budget --duration 2s --json >summary 2>daemon.err
same "so does the daemon" "$(grep -cm1 'the powersave governor keeps CPU 0-1' daemon.err)" 1
same "and it claims no saving" "$(jq '[.. | .estimated_saved_joules? | numbers] | add // 0' summary)" 0
start $budget
governor performance
slowed "another governor is governed"
stop
same "settings" "$(settings)" "$before"
[ "$failures" = 0 ] || cat daemon.err
