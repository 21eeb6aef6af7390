# shellcheck shell=sh disable=SC2154,SC2016,SC2034
# Two Slurm jobs in their real cgroups, each with its own budget, under a governing seekerd.
# full:
# host: . "$ROOT/tests/system/debian"; need slurmctld slurmd slurm-client
# host: "$ROOT/tests/lab/graft" root slurmctld slurmd slurmstepd sbatch squeue sinfo timeout /usr/lib/x86_64-linux-gnu/slurm-wlm /lib/x86_64-linux-gnu/libgcc_s.so.1
# host: cp "$ROOT"/packaging/slurm/{prolog,epilog,hook} "$ROOT/tests/system/slurm.conf" "$ROOT/tests/lab/cases/slurm-common" .
# A job's slurmstepd wakes every second. Unconfined, it would give its budget to whichever CPU it woke on.
task_plugin=task/cgroup
# shellcheck source=/dev/null
. slurm-common

start --max-slowdown 1% --no-log

truth --reset
cd /tmp || exit
mkfifo -m 666 ended
# The first job may begin on the other's CPU, which then keeps its budget of 0 % for a minute.
su nobody -c '/usr/bin/sbatch -Q --comment=seeker=0 --wrap "cat /sys/fs/cgroup/*/*/job_1/*/slurm/cpuset.cpus.effective >confined; spin mix 150"
	/usr/bin/sbatch -Q --comment=seeker=15% --wrap "spin mem 150; echo >ended"'
# Polling would fill the CPUs with short processes, which have the node's budget.
read -r _ <ended
cd /out || exit
eventually 30 "both jobs are reported on" test -e "$reports/1.node.json" -a -e "$reports/2.node.json" || exit
keep jobs
cp "$reports"/*.json .

same "the CPUs of the first job's slurmstepd" "$(cat /tmp/confined)" 0
# The case slurm-accounts judges the remark on coverage.
terms='[.budget, (.remarks | map(select(test("CPU seconds") | not)))]'
same "the owner reads each job's budget" "$(reported 1 "$terms") $(reported 2 "$terms")" "[0,[]] [0.15,[]]"
within "the job that chose 0% is never slowed" "$(last class.mix.run_ns.2200000) / $(last class.mix.run_ns)" 0.999 1
within "the other uses more than the node's 1%, and keeps within its own 15%" "$(figure slowdown mem)" 2.1 15.5
within "its reported slowdown less the truth, in points" "100 * $(reported 2 .estimated_slowdown) - $(figure slowdown mem)" -1 1
# A CPU at the top speed draws 7.99 W, and its job bears some of the package's other 5 W.
within "the first job's reported power" "$(reported 1 .estimated_joules) * 1e9 / $(last class.mix.run_ns)" 7.99 12.99
stop
