# shellcheck shell=sh disable=SC2154,SC2016
# Bills add up to the node's meter across a restart and a kill, and move little with a job's neighbours.
# full: --cpus 4 --param meter_ms=1000 --param platform_mw=10000
# full: --cpus 4 --param meter_ms=1000 --param platform_mw=10000 --param rapl=0
# host: . "$ROOT/tests/system/debian"; need slurmctld slurmd slurm-client
# host: "$ROOT/tests/lab/graft" root slurmctld slurmd slurmstepd sbatch squeue sinfo timeout /usr/lib/x86_64-linux-gnu/slurm-wlm /lib/x86_64-linux-gnu/libgcc_s.so.1
# host: cp "$ROOT"/packaging/slurm/{prolog,epilog,hook} "$ROOT/tests/system/slurm.conf" "$ROOT/tests/lab/cases/slurm-common" .
# shellcheck source=/dev/null
. slurm-common

# submit CLASS CPU...: a job with a task on each of those CPUs, for 100 s.
submit() {
	class=$1 && shift
	(cd /tmp && su nobody -c "/usr/bin/sbatch -Q -c $# --wrap 'for cpu in $*; do taskset -c \$cpu spin $class 100 & done; wait'")
}
reported_on() { eventually 30 "job $1 is reported on" test -e "$reports/$1.node.json" || exit; }

# A node that has never run a job keeps no books.
hook flush
truth --reset
start --max-slowdown 5% --no-log
sleep 15
submit cpu 0
sleep 100
reported_on 1

submit cpu 0
submit mem 1 2 3
sleep 30
stop
start --max-slowdown 5% --no-log
sleep 30
kill -KILL "$daemon"
wait "$daemon" 2>/dev/null
# As under the service.
seeker restore
sleep 5
start --max-slowdown 5% --no-log
sleep 35
reported_on 2
reported_on 3

submit cpu 0
submit cpu 1 2 3
sleep 100
reported_on 4
reported_on 5
sleep 5
hook flush
keep bills
stop
cp -r "$reports" .
seeker jobs "$reports" --price 0.25

meter="($(last energy_uj) / 1e6 + $(param platform_mw) * $(last elapsed_ns) / 1e12)"
within "the jobs and the unheld share, over the node's energy" \
	"$(seeker jobs "$reports" --json | jq 'map(.estimated_joules) | add') / $meter" 0.99 1.01
within "a job's bill beside slowed neighbours, over its bill alone" "$(reported 2 .estimated_joules) / $(reported 1 .estimated_joules)" 0.85 1.15
within "and beside busy ones" "$(reported 4 .estimated_joules) / $(reported 1 .estimated_joules)" 0.85 1.15
same "the job that saw the kill says so, and lacks no time" \
	"$(reported 2 '[.energy_covers, .unmetered_seconds, any(.remarks[]; test("kept no books"))]')" '["machine",0,true]'
