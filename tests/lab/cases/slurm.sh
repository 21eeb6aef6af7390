# shellcheck shell=sh disable=SC2154,SC2016
# Two Slurm jobs in their real cgroups, each with its own budget, under a governing seekerd.
# full: --timeout 90
# host: . "$ROOT/tests/system/debian"; need slurmctld slurmd slurm-client
# host: "$ROOT/tests/lab/graft" root slurmctld slurmd slurmstepd sbatch bash flock timeout awk mktemp /usr/lib/x86_64-linux-gnu/slurm-wlm /lib/x86_64-linux-gnu/libgcc_s.so.1
# host: cp "$ROOT"/packaging/slurm/{prolog,epilog,hook} "$ROOT/tests/system/slurm.conf" .

PATH=$PATH:/usr/bin:/usr/sbin
ln -s /usr/bin/bash /bin/bash
hostname node
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
echo '127.0.0.1 localhost node' >/etc/hosts
mkdir -p /etc/slurm /var/spool/slurmd /sys/fs/cgroup/system.slice
chmod 1777 /tmp
cat /usr/local/bin/slurm.conf - >/etc/slurm/slurm.conf <<END
SlurmctldHost=node
NodeName=node CPUs=2
AuthType=auth/none
CredType=cred/none
StateSaveLocation=/var/spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/cgroup
Prolog=/usr/local/bin/prolog
Epilog=/usr/local/bin/epilog
END
printf 'CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n' >/etc/slurm/cgroup.conf
for parent in . system.slice; do echo '+cpu +cpuset +memory' >/sys/fs/cgroup/$parent/cgroup.subtree_control; done
mkdir /sys/fs/cgroup/system.slice/slurmd.service

governor performance
slurmctld -D >slurmctld.log 2>&1 &
sh -c 'echo $$ >/sys/fs/cgroup/system.slice/slurmd.service/cgroup.procs; exec slurmd -D' >slurmd.log 2>&1 &
eventually 15 "Slurm starts" sh -c 'grep "Running as primary" slurmctld.log && grep "slurmd started" slurmd.log' || exit
start --max-slowdown 1% --no-log

truth --reset
cd /tmp || exit
mkfifo -m 666 ended
su nobody -c '/usr/bin/sbatch -Q --comment=seeker=0 --wrap "taskset -c 0 spin mix 8"
	/usr/bin/sbatch -Q --comment=seeker=15% --wrap "taskset -c 1 spin mem 8; echo >ended"'
# Polling would fill the CPUs with short processes, which have the node's budget.
read -r _ <ended
cd /out || exit
reports=/var/log/seeker-jobs
eventually 30 "both jobs are reported on" test -e $reports/1.node.json -a -e $reports/2.node.json || exit
snapshot
reported() { su nobody -c "jq -c '$2' $reports/$1.node.json"; }
cp $reports/* .

same "the owner reads each job's budget" "$(reported 1 '[.budget, .remarks]') $(reported 2 '[.budget, .remarks]')" "[0,[]] [0.15,[]]"
within "the job that chose 0% is never slowed" "$(last class.mix.run_ns.2200000) / $(last class.mix.run_ns)" 0.98 1
# At the top speed, an instruction of this class takes 0.3 / 2.2 + 0.021 x 80 ns.
true_slowdown="($(last class.mem.run_ns) / $(last class.mem.instructions) / 1.81636 - 1)"
within "the other uses more than the node's 1%, and keeps within its own 15%" "$true_slowdown" 0.021 0.161
within "its reported slowdown" "$(reported 2 .estimated_slowdown) - $true_slowdown + 1" 0.97 1.03
# A CPU at the top speed draws 7.99 W, and its job bears some of the package's other 5 W.
within "the first job's reported power" "$(reported 1 .estimated_joules) * 1e9 / $(last class.mix.run_ns)" 7.99 12.99
stop
