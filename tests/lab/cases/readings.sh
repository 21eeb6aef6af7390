# shellcheck shell=sh disable=SC2016
# What the daemon's readings say, against the truth: brief processes by cgroup, running time whatever
# the clock does, its own time, the cost of a write, and counts across limits and throttles.
# quick: --param refcycles=0 --param boost_mhz=3400
# full: --param ref_mhz=1300
# host: cp "$SEEKER_BIN/../debug/examples/seeker_readings" .
governor performance
tune() { echo "$2" >"/sys/module/lab/parameters/$1"; }
sum() { awk -v key="$1" '$1 == key { value = $2 } END { printf "%.0f", value }' sums; }

# observe CPU OPTIONS COMMAND: runs the command on CPU 0, and the readings on that CPU.
observe() {
	: >started
	# shellcheck disable=SC2086 # several words
	taskset -c "$1" seeker_readings $2 >sums 2>started &
	reader=$!
	until [ -s started ]; do sleep 0.1; done
	truth --reset
	taskset -c 0 sh -c "$3"
	snapshot
	sleep 0.1
	kill $reader
	wait $reader || fail "seeker_readings $2: $(cat started)"
}
taskset -pc 1 $$ >/dev/null

job=/sys/fs/cgroup/job
observe 1 25 "mkdir $job; echo \$\$ >$job/cgroup.procs; for _ in \$(seq 250); do /bin/true; done"
within "brief processes, over their cgroup's own account" \
	"$(sum cgroup./job.ns) / 1000 / $(awk '$1 == "usage_usec" { print $2 }' $job/cpu.stat)" 0.98 1.02

tune write_cost_us 500
tune lag_us 7000
# The cost of a write is the median of seven traces, 3 s apart. A short run has only the first, cold ones.
observe 0 "10 write" "spin cpu 24"
tune write_cost_us 0
tune lag_us 0
within "its own time, over what it took from a task" "$(sum own_ns) / $(last class.cpu.displaced_ns)" 0.98 1.02
within "that task's time, over the truth" "$(sum task.cpu.ns) / $(last class.cpu.run_ns)" 0.999 1.001
within "a write's milliseconds, of which 0.5 are the driver's" "$(sum write_cost_ns) / 1e6" 0.5 0.6

observe 1 "5 limit" "spin cpu 3"
within "instructions under a limit that comes and goes" \
	"$(sum task.cpu.instructions) / $(last class.cpu.instructions)" 0.998 1.002
within "readings with a sample, limited over free" "$(sum limited_readings) / $(sum free_readings)" 0.22 0.27

# The kernel lowers this by itself when interrupts are slow. The first second's samples are throttled.
observe 1 25 "echo 500 >/proc/sys/kernel/perf_event_max_sample_rate; spin cpu 3"
within "time under a low rate of samples" "$(sum task.cpu.ns) / $(last class.cpu.run_ns)" 0.995 1.005
within "instructions likewise" "$(sum task.cpu.instructions) / $(last class.cpu.instructions)" 0.995 1.005
same "the doctor warns of that rate" "$(seeker doctor | grep -c 'sample_rate is 500')" 1
