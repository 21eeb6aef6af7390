#!/bin/bash
# The prolog and epilog under a real slurmctld, slurmd and slurmdbd on loopback, with a simulated seekerd.
# The lab's case `slurm` covers what needs cgroups and counters. This needs root.
# shellcheck disable=SC2317,SC2016 # `eventually` calls the functions; job text must not expand
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
need slurmctld slurmd slurmdbd slurm-client munge mariadb-server iproute2
# The servers get a network of their own, which has only loopback.
if [[ ${2-} != --inside ]]; then
	unshare --net "$root/tests/system/slurm.sh" --full --inside || failures=1
	finish
fi
ip link set lo up
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$work/slurm.conf SEEKER_RUNTIME_DIR=$work/run PATH=$PATH:/usr/sbin
chmod 755 .
mkdir -m 777 jobs
# slurmd empties the environment, so these name the test's settings.
for step in prolog epilog; do
	printf '#!/bin/sh\nPATH=%s SEEKER_SLURM_CONFIG=%s exec %s\n' "$SEEKER_BIN" "$work/hook.conf" "$root/packaging/slurm/$step" >$step
	chmod +x $step
done
echo "export SEEKER_RUNTIME_DIR=$work/run; reports=$work/reports min_budget=1" >hook.conf
cat "$root/tests/system/slurm.conf" - >slurm.conf <<END
SlurmctldHost=localhost(127.0.0.1)
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
AuthInfo=socket=$work/munge.sock,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
Prolog=$work/prolog
Epilog=$work/epilog
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass=$work/munge.sock
END
install -m 600 /dev/stdin slurmdbd.conf <<END
DbdHost=localhost
AuthInfo=socket=$work/munge.sock
PidFile=$work/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
END
mkdir state spool
mungekey --keyfile munge.key
munged -Ff --key-file munge.key --socket "$work/munge.sock" --pid-file munge.pid --seed-file munge.seed 2>munge.log &
eventually 20 "munged starts" test -S munge.sock
# Slurm listens on the address of the host's name, which is localhost in a namespace of its own.
as_localhost() { exec unshare --uts sh -c 'hostname localhost && exec "$@"' - "$@"; }
database=(--no-defaults --user=root --datadir="$work/data" --innodb-log-file-size=8M)
export MYSQL_UNIX_PORT=$work/mysql.sock
mariadb-install-db "${database[@]}" --auth-root-authentication-method=normal --skip-test-db >mariadb.log 2>&1
mariadbd "${database[@]}" --socket="$MYSQL_UNIX_PORT" --skip-networking 2>>mariadb.log &
eventually 60 "the database starts" test -S mysql.sock
as_localhost slurmdbd -D >slurmdbd.log 2>&1 &
eventually 60 "slurmdbd starts" sacctmgr list cluster || finish
as_localhost slurmctld -D >slurmctld.log 2>&1 &
as_localhost slurmd -D -N node >slurmd.log 2>&1 &
node_is() { [[ $(sinfo -ho %T) == "$1" ]]; }
eventually 60 "the node comes up" node_is idle || finish

start_daemon() {
	seekerd --max-slowdown 5% --simulate --realtime --duration 10min --no-log >/dev/null 2>>seekerd.log &
	daemon=$!
	eventually 20 "seekerd starts" seeker status
}
# submit COMMENT: a job of nobody's, which runs until `release`.
submit() {
	job=$(cd jobs && setpriv --reuid 65534 --regid 65534 --clear-groups sbatch --parsable --account=physics --comment="$1" -o /dev/null \
		--wrap ': >$SLURM_JOB_ID.began; until [ -e $SLURM_JOB_ID.go ]; do sleep 0.1; done')
	eventually 60 "job $job begins" test -e "jobs/$job.began"
}
ended() { [[ $(squeue -hj "$1" -t all -o %T) == COMPLETED ]]; }
release() { : >"jobs/$1.go" && eventually 60 "job $1 completes" ended "$1"; }
reported() { jq -r "$2" "reports/$1.node.json"; }
granted() { seeker budget | awk -v cgroup="/system.slice/slurmstepd.scope/job_$job" '$2 == cgroup { print $3 }'; }
paused() { seeker status --json | jq .paused; }

start_daemon
while IFS='|' read -r comment budget remark; do
	submit "$comment" </dev/null
	same "the budget for $comment" "$(granted)" "$budget"
	release "$job"
	same "its remark" "$(reported "$job" ".remarks | map(select(test(\"cluster|choice\"))) | join(\"\")[:26]")" "$remark"
done <<END
run 7, seeker=12.5%,x=1|12.5%|
seeker=90|20%|this cluster allows budget
seeker=0|1%|this cluster allows budget
jobseeker=3||
seeker=2,5||the choice was not underst
seeker=\$(>$work/ran) \`>$work/ran\`; "' >$work/ran||the choice was not underst
END
same "job text was not run" "$(ls ran 2>/dev/null)" ""
same "each budget is taken back" "$(seeker budget --json | jq -c .rules)" "[]"
same "a report has what Slurm knows" \
	"$(reported "$job" '[.partition, .qos, .nodes, .node_share, .run > 0] | join(" ")')" "all normal 1 0.125 true"

same "seeker jobs sums the reports by account" \
	"$(seeker jobs reports --by account --json 2>/dev/null | jq -c 'map([.cluster, .account, .user, .jobs, .kwh > 0])')" \
	'[["test","physics","nobody",6,true],["test",null,null,0,true]]'

echo 'partition_budgets=(all=12) account_budgets=(physics=7)' >>hook.conf
submit none
same "the strictest of the cluster's budgets holds" "$(granted)" 7%
rm "jobs/$job.began"
scontrol requeue "$job"
eventually 60 "a requeued job is reported on" test -e "reports/$job.node.json"
# Until the job's revoked credential has expired, slurmd would take the new run for the one that it killed.
sleep 7
eventually 20 "and may start again" scontrol update "jobid=$job" starttime=now
eventually 90 "it does" test -e "jobs/$job.began"
release "$job"
same "it is one job of two runs" "$(seeker jobs reports --json 2>/dev/null | jq -c ".[] | select(.job == $job) | [.runs, .reports]")" "[2,2]"

echo sacct=yes >>hook.conf
submit none
recorded() { sacct -XnPj "$job" -o "$1" | grep -E "$2"; }
eventually 30 "sacct knows the job" recorded State RUNNING
release "$job"
eventually 30 "and then that it has ended" recorded State COMPLETED
eventually 10 "sacct shows its line" recorded AdminComment '^seeker:nodes=1'

submit seeker=off && first=$job
submit seeker=off
same "opting out pauses seeker" "$(paused)" true
kill $daemon && wait $daemon
start_daemon
release "$first"
same "it stays paused through a restart, while one such job runs" "$(paused)" true
release "$job"
same "and resumes after the last" "$(paused):$(reported "$job" .opted_out)" false:true
seeker pause
submit seeker=off && release "$job"
same "the administrator's own pause stays" "$(paused)" true
seeker resume
echo allow_off=no >>hook.conf
submit seeker=off
same "opting out can be forbidden" "$(paused)" false
release "$job"

kill -STOP $daemon
submit seeker=10 && release "$job"
same "a daemon that hangs gives no figures" "$(reported "$job" '[.estimated_joules, .remarks[-1]] | join(":")')" ":seekerd did not answer"
{ kill -KILL $daemon && wait $daemon; } 2>/dev/null
submit seeker=10 && release "$job"
echo 'exit 9' >>hook.conf
submit seeker=10 && release "$job"
eventually 20 "no failure of seeker has drained the node" node_is idle
finish
