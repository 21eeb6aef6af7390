# shellcheck shell=sh disable=SC2154,SC2016,SC3043,SC2030,SC2031,SC2317
# Unpinned work saves as pinned work does on a half-idle machine, though Linux 6.12 pushes a task
# off a CPU with a low ceiling. No mask is narrowed for that, and no task is left waiting.
# quick: --cpus 4 --param mhz=1000,1500,2000,2500,3000
# full: --cpus 4 --param mhz=1000,1500,2000,2500,3000
# full: --cpus 8 --preset skylake --param limit_mw=0 --param sleepers_vote=0
# full: --cpus 8 --threads 2 --param smt_percent=45 --param clock=2

all=$(cat "$cpus/present") width=$(param clock) last_cpu=$(($(nproc) - 1)) hour=0
pace() { echo "($(last "class.$1.instructions") / $(last elapsed_ns))"; }
power() { echo "($(last energy_uj) / $(last elapsed_ns))"; }

# both RUN OPTIONS COMMAND...: runs the commands at once, each pinned to a core and then all unpinned.
both() {
	local name="$1" options="$2" pinning command cpu
	shift 2
	hour=$((hour + 1))
	for pinning in pinned free; do
		# Long lifts follow the wall clock, and half a minute holds only a few. So both runs get the same.
		date -s @$((1800000000 + 3600 * hour)) >/dev/null
		# shellcheck disable=SC2086 # several words
		start $options --no-log
		truth --reset
		cpu=0 tasks=
		for command; do
			[ $pinning = free ] || command="taskset -c $cpu $command"
			$command >"$name-$pinning.$cpu" &
			cpu=$((cpu + width)) tasks="$tasks $!"
		done
		sleep 25
		[ $pinning = pinned ] || same "$name: the masks" "$(for task in $tasks; do mask "$task"; done | sort -u)" "$all"
		# shellcheck disable=SC2086 # one word per task
		wait $tasks
		keep "$name-$pinning"
		stop
		[ $pinning = free ] || cp /tmp/last /tmp/pinned
	done
	note "$(last class.mem.moves) moves"
}

# of_pinned COMMAND...: what that prints of the pinned run.
of_pinned() (
	run=${run%-free}-pinned
	last() { awk -v key="$1" '$1 == key { print $2 }' /tmp/pinned; }
	"$@"
)

# as_good FIGURE FLOOR
as_good() {
	local pinned
	pinned=$(of_pinned figure "$1" mem)
	within "$run: mem's $1 over the pinned run's $pinned, in %" "100 * $(figure "$1" mem) / $pinned" "$2" 150
}

# The truth's base has the same tasks on the same CPUs. Two that share a core are late only by the wall clock.
on_time() { within "$run: $1 is late by the wall clock, in %" "100 * ($2 / $(pace "$1") - 1)" -0.1 5.5; }

mem="spin mem 30"
[ "$(param driver)" = setpolicy ] || governor performance
# The last boot has a task on every core, so that only their second threads are idle.
if [ "$(param driver) $width" = "table 2" ]; then set -- "$mem" "$mem" "$mem" "$mem"; else set -- "$mem" "$mem"; fi
side_by_side alone "spin mem 2" "spin cpu 2"
mem_pace=$(pace mem) cpu_pace=$(pace cpu)
for chosen in performance schedutil; do
	[ "$(param driver)" = table ] || [ $chosen = performance ] || break
	governor $chosen
	both $chosen "--max-slowdown 5%" "$@"
	assert_bound mem
	assert_saving mem
	as_good saving 90
	on_time mem "$# * $mem_pace"
	within "$run: the share of their time for which the tasks ran" "$(last class.mem.run_ns) / $# / 30e9" 0.998 1.001
	[ "$chosen $#" != "performance 2" ] || same "pinned work leaves an idle clock alone" "$(of_pinned last cpu$last_cpu.transitions)" 0
done
[ "$# $tier" = "2 full" ] || return 0
governor performance

both mixed "--max-slowdown 5%" "$mem" "spin cpu 30"
assert_bound mem
assert_bound cpu
on_time cpu "$cpu_pace"
as_good own-saving 75

# The cap is at three quarters of what the two draw with no ceiling.
both cap "--power-cap $(awk '$1 == "energy_uj" { print $2 / 2e6 * 0.75 }' truth.alone)W" "$mem" "spin cpu 30"
as_good own-saving 75
note "slowdowns of $(figure slowdown cpu) and $(figure slowdown mem) %; pinned, $(of_pinned figure slowdown cpu) and $(of_pinned figure slowdown mem) %"

# A service may take ten seconds to be measured.
serve="requests mem 60 600 393000"
side_by_side served "$serve >responses"
read -r free_median free_tail <responses
free_power=$(power)
both latency "--max-latency 10%" "$serve"
read -r median tail <latency-free.0
within "$run: the median response's growth, in %" "100 * ($median / $free_median - 1)" -1 11
within "$run: the 99th percentile's" "100 * ($tail / $free_tail - 1)" -10 11
within "$run: its saving over the pinned run's, in %" "100 * ($free_power - $(power)) / ($free_power - $(of_pinned power))" 20 200
