# shellcheck shell=sh disable=SC2154
# Machines with poor counters, or with something missing.
# full: --param sampling=0
# full: --param sampling=0 --param refcycles=0
# full: --param counters=2
# full: --param pmu=0
# full: --param driver=none
if [ "$(param pmu)" = N ] || [ "$(param driver)" = none ]; then
	missing="no hardware counters"
	[ "$(param pmu)" = N ] || missing="no cpufreq"
	seekerd --delta 4 --interval 125 2>refusal
	same "seekerd names what is missing, alone" "$? $(grep -c "^  - $missing" refusal) $(grep -c '^  - ' refusal)" "1 1 1"
	same "and has made nothing" "$(find /run /var/log -mindepth 1)" ""
	as_nobody seeker doctor >report
	same "the doctor finds it without root" "$? $(grep -c "Obstacle: $missing" report)" "1 1"
	spin mem 3 &
	same "observing works" "$(seekerd --observe --interval 125 --duration 1s --json | jq -r '.tasks[0].name')" mem
	return
fi

governor performance
taskset -c 0 spin cpu 300 &
taskset -c 1 spin mem 300 &
start --delta 4 --interval 125
sleep 3 && truth --reset && sleep 4 && snapshot
within "compute-bound work keeps its speed" "$(last class.cpu.cycles) / $(last class.cpu.run_ns) / 2.2" 0.99 1.001
within "memory-bound work is slowed" "$(last class.mem.cycles) / $(last class.mem.run_ns) / 2.2" 0.49 0.55
stop

governed budget "sleep 30"
assert_bound cpu
assert_bound mem
assert_saving mem
