# shellcheck shell=sh disable=SC2154,SC2016
# Idle clocks are held down beside slowed, unpinned work. What then lands on one keeps its own promise.
# full: --cpus 8 --param driver=setpolicy --param mhz=800,3000
# full: --cpus 8 --preset skylake --param limit_mw=0 --param sleepers_vote=0

# beside RUN COMMAND: starts it once the memory-bound work has been slowed for a while.
beside() {
	sleep 10
	side_by_side "$1" "$2"
}

printf 'max-slowdown = 5\n[budgets.program]\ndep = 0\n' >/tmp/config
start --config /tmp/config --no-log
spin mem 1000 &
batch=$!

beside stream "for _ in \$(seq 300); do spin cpu --instructions 3e7; usleep 50000; done >/dev/null"
assert_bound cpu
beside bursts "requests cpu 30 2 3e8 >/dev/null"
assert_bound cpu
beside newcomer "spin cpu 1"
within "$run: slowdown, with an allowance of 50 ms, in %" "$(figure slowdown cpu)" 0 10.5
beside afterwards "sleep 10"
assert_saving mem
# Only its first requests can come before the daemon knows of it.
beside protected "requests dep 40 5 3e6 >/dev/null & sleep 2; truth --reset; wait"
at_top=$(last "class.dep.run_ns.$(cat "$cpus/cpu0/cpufreq/cpuinfo_max_freq")")
within "$run: the time of work at 0 % below the top speed, in %" "100 * (1 - $at_top / $(last class.dep.run_ns))" 0 0.1
# The daemon may still run in its place, or on its core's other thread.
within "$run: its slowdown, in %" "$(figure slowdown dep)" 0 0.5
# The batch work must not be drawn onto that work's core. The base would not show that.
# The kernel leaves two tasks on one core even without seeker, so it starts on another.
[ "$(cut -d' ' -f39 /proc/$batch/stat)" -lt 2 ] && core=2-3 || core=0-1
side_by_side sibling "taskset -c $core spin dep 20 & sleep 2; truth --reset; wait"
within "$run: its cycles an instruction, which are 2.5 on a core of its own" "$(last class.dep.cycles) / $(last class.dep.instructions)" 2.499 2.6
kill $batch
stop

# serve_lightly RUN: starts a service that takes 1 % of a CPU five times, and sets $median to the middle
# of their medians. With or without seeker, the kernel now and then leaves one on the busy service's core.
serve_lightly() {
	for _ in 1 2 3 4 5; do beside "$1" "requests cpu 6 10 6e6 >>responses.$1"; done
	median=$(cut -d' ' -f1 "responses.$1" | sort -g | sed -n 3p)
}

requests mem 1000 600 393000 &
serve_lightly light-free
free_median=$median
start --max-latency 5% --no-log
serve_lightly light
stop
within "$run: the median response's growth, in %" "100 * ($median / $free_median - 1)" -1 6
