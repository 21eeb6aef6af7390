# shellcheck shell=sh disable=SC2154
# A machine that changes under the daemon: hotplug, a rival, heat, refusals, sleep, a stuck clock.
# quick: --cpus 3
# full: --cpus 3 --param driver=setpolicy
policy=$cpus/cpufreq/policy
faults=/sys/module/lab/parameters
knob=scaling_max_freq theirs=2000000
if [ "$(param driver)" = table ]; then
	governor ondemand
	[ -n "$budget" ] || knob=scaling_governor theirs=performance
fi
before=$(settings)

taskset -c 1 spin mem 300 &
spin cpu 300 &
free=$!
if [ -n "$budget" ]; then start --max-slowdown "$budget"; else start --delta 4 --interval 125; fi
runs_at 1 1100000 "the memory-bound task's CPU is slowed"

echo 0 >"$cpus/cpu2/online"
hears "the online CPUs are now 0-1"
runs_at 1 1100000 "governing goes on without CPU 2"
echo 1 >"$cpus/cpu2/online"
hears "the online CPUs are now 0-2"
taskset -c 2 spin mem 300 &
late=$!
eventually 20 "CPU 2 is counted again" sh -c "seeker status --json | jq -e '.tasks[] | select(.tid == $late) | .ipc < 0.6'"
runs_at 2 1100000 "CPU 2 is governed again"
kill $late

echo 1700 >$faults/thermal_mhz
sleep 1.5
runs_at 1 1100000 "governing goes on under a thermal cap"
echo 0 >$faults/thermal_mhz
kill $free
taskset -c 0 spin cpu 300 &
free=$!
runs_at 0 2200000 "the top speed returns after it"

echo $theirs >"${policy}1/$knob"
hears "another program wrote ${policy}1/$knob"
for _ in 1 2 3; do
	sleep 1
	same "the rival's setting stands" "$(cat "${policy}1/$knob")" $theirs
	echo $theirs >"${policy}1/$knob"
done
hears "policy1 has been quiet"
runs_at 1 1100000 "the policy is taken back"

# A whole suspend to RAM, with a pause in place of the firmware's part. That pause is slow to emulate.
if [ "$tier $(param driver)" = "full setpolicy" ]; then
	# The kernel times a sleep by a clock of whole seconds, and may record one second as none.
	echo 2 >/sys/module/suspend/parameters/pm_test_delay
	echo core >/sys/power/pm_test
	echo mem >/sys/power/state
	hears "the machine has slept"
	runs_at 1 1100000 "governing goes on after a sleep"
fi

echo 0 >$faults/refuse_speed
kill $free
taskset -c 0 spin mem,cpu 300 --phase 400 &
hears "cannot write ${policy}0/"
runs_at 1 1100000 "governing goes on beside a policy that refuses"
echo -1 >$faults/refuse_speed
kill $!
spin cpu 300 &
free=$!

seeker pause
echo 1 >$faults/stuck
seeker resume
hears "the clock of CPU"
echo 0 >$faults/stuck

stop
same "the rival's value is the new original" "$(cat "${policy}1/$knob")" $theirs
if [ $knob = scaling_governor ]; then governor ondemand; else echo 2200000 >"${policy}1/$knob" && sleep 0.2; fi
same "the other settings are back" "$(settings)" "$before"
same "nothing is owed" "$(ls /run/seeker)" lock
[ "$failures" = 0 ] || cat daemon.err
