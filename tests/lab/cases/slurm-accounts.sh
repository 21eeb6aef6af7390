# shellcheck shell=sh disable=SC2154,SC2016
# Job reports against the kernel's accounts: srun, short processes, and a neighbour that opts out.
# full:
# host: . "$ROOT/tests/system/debian"; need slurmctld slurmd slurm-client
# host: "$ROOT/tests/lab/graft" root slurmctld slurmd slurmstepd srun squeue sinfo timeout /usr/lib/x86_64-linux-gnu/slurm-wlm /lib/x86_64-linux-gnu/libgcc_s.so.1
# host: cp "$ROOT"/packaging/slurm/{prolog,epilog,hook} "$ROOT/tests/system/slurm.conf" "$ROOT/tests/lab/cases/slurm-common" .
# shellcheck source=/dev/null
. slurm-common

start --max-slowdown 5% --no-log
cd /tmp || exit
# job NAME COMMENT COMMAND: the job keeps its cgroup's own figure as it ends, as a check on the hook's.
job() {
	su nobody -c "/usr/bin/srun -Q --mpi=none --comment=$2 sh -c '$3
		cat /sys/fs/cgroup\$(sed \"s/0:://; s|/step_.*||\" /proc/self/cgroup)/cpu.stat >$1.stat'"
}
# Samples are some 5 ms apart, so a shorter job's coverage would be mostly chance. It keeps to one CPU,
# since a virtual CPU wakes late while another computes, and the kernel counts that wait as running.
job 1 none 'taskset -p -c 0 $$ >/dev/null; for i in $(seq 2000); do /bin/true; done'
mkfifo -m 666 began
job 2 seeker=15% 'echo >began; spin mem 12' &
neighbour=$!
read -r _ <began
job 3 seeker=off 'spin cpu 3'
wait $neighbour
cd /out || exit
eventually 30 "all three are reported on" test -e "$reports/2.node.json" -a -e "$reports/3.node.json" || exit
seeker status --json >status.json
cp "$reports"/*.json .

for n in 1 2 3; do
	within "job $n: the hook's figure over the job's last look at cpu.stat, to which its ending adds" \
		"$(reported $n .cgroup_cpu_seconds) * 1e6 / $(awk '$1 == "usage_usec" { print $2 }' /tmp/$n.stat)" 1 1.15
	echo "job $n: coverage $(reported $n .coverage), remarks $(reported $n .remarks)"
	same "job $n: its CPU time is within 2 %, or it says what it missed" \
		"$(reported $n '(.coverage >= 0.98 and .coverage <= 1.02) != any(.remarks[]; test("CPU seconds"))')" true
	within "job $n: its coverage" "$(reported $n .coverage)" 0.9 1.1
done
same "each has its user" "$(seeker jobs "$reports" --by user --json | jq -c '.[0] | [.user, .jobs]')" '["nobody",3]'
within "the cgroups, seeker and the idle CPUs, over the counter's energy" \
	"$(jq '(([.cgroups[].joules] | add) + .idle_joules + .other_joules) / .measured_joules' status.json)" 0.995 1.005
within "the energy of no known cgroup, seeker's own included" "$(jq '.other_joules / .measured_joules' status.json)" 0 0.1
stop
