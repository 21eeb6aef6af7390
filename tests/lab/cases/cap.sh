# shellcheck shell=sh disable=SC2154
# A power cap, by the lab's true energy, on a compute-bound task beside a memory-bound one.
# quick: --cpus 3
# full: --cpus 3 --preset skylake --param smt_percent=0

limit=/sys/class/powercap/intel-rapl:0/constraint_0_power_limit_uw
if [ "$(param driver)" = table ]; then first=15 second=12; else first=13 second=10; fi

# kept WATTS SECONDS: no second is over the cap, and the work is not held far below it.
kept() {
	side_by_side "$1-watts" "sleep $2"
	within "the highest second, over a cap of $1 W" "$(last highest_second_mw) / 1e3 / $1" 0.9 1.02
	within "the lowest" "$(last lowest_second_mw) / 1e3 / $1" 0.9 1.02
}

[ "$(param driver)" = setpolicy ] || governor performance
before="$(settings) $(cat $limit)"
taskset -c 0 spin cpu 1000 &
taskset -c 2 spin mem 1000 &
taskset -p -c 1 $$ >/dev/null
start --power-cap "${first}W" --no-log --json
sleep 1
kept $first 20
# One speed for all would slow the compute-bound task by this much, and so is the floor.
within "the compute-bound task's slowdown, over that" "$(figure slowdown cpu) / $(figure one-speed-slowdown cpu)" 0 0.9
note "slowdowns of $(figure slowdown cpu) and $(figure slowdown mem) %, against $(figure one-speed-slowdown cpu) % at one speed"

seeker cap $second
sleep 1
kept $second 6
same "status says that it binds" "$(seeker status --json | jq -c '.power_cap | [.watts, .binding]')" "[$second,true]"
seeker cap 5.5
same "a cap below the floor is a failure" $? 1
hears "is out of reach"
seeker cap --clear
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
side_by_side stalled "sleep 3"
within "the backstop holds a stalled daemon's machine" "$(last highest_second_mw) / 1e3 / $second" 0.95 1.1
kill -KILL "$daemon"
wait "$daemon" 2>/dev/null
seeker restore
same "all is restored after SIGKILL" "$(settings) $(cat $limit)" "$before"

# The killed daemon's cap still holds.
start --power-cap 1000 --power-backstop --no-log
same "a cap outlasts a restart" "$(seeker cap --json | jq .watts)" $second
echo 16500000 >$limit
seeker cap $first
hears "no backstop, since another program wrote"
stop
same "another program's limit stands" "$(cat $limit)" 16500000
