#!/bin/bash
# What `seekerd --observe` sees of real runtimes' waiting, against the programs' own timers.
# Timed: this needs root, and two idle CPUs.
# shellcheck disable=SC2317,SC2016 # `eventually` calls the functions; jq has variables of its own
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
need libomp-dev libopenmpi-dev openmpi-bin libmpich-dev mpich lammps iproute2
# The launchers get a network of their own, which has only loopback.
if [[ ${2-} != --inside ]]; then
	unshare --net "$root/tests/system/waiting.sh" --full --inside || failures=1
	finish
fi
ip link set lo up

source=$root/tests/system/unequal.c
cc -O2 -Wall -Werror -fopenmp -c "$source" -o openmp.o
cc -fopenmp openmp.o -o with-libgomp
cc openmp.o -l:libomp.so.5 -o with-libomp
mpicc.openmpi -O2 -Wall -Werror -DMPI "$source" -o with-openmpi
mpicc.mpich -O2 -Wall -Werror -DMPI "$source" -o with-mpich
chmod 755 .
mkdir -m 777 scratch
export SEEKER_RUNTIME_DIR=$work/run OMP_PROC_BIND=true TMPDIR=$work/scratch HOME=$work/scratch
as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
openmpi=(mpirun.openmpi -n 2 --use-hwthread-cpus --bind-to hwthread)

start() {
	rm -f log_*
	seekerd --observe --max-slowdown 5% --log "$work/log_" >/dev/null 2>>seekerd.log &
	daemon=$!
	eventually 20 "seekerd starts" seeker status
}
stop() { kill "$daemon" && wait "$daemon"; }

# logged CONDITION: each such task's share of waiting over the whole log, least first.
logged() {
	decodelog --format jsonl log_0 | jq -s "map(select(.kind == \"waiting\" and $1))"'
		| group_by(.tid) | map((map(.waiting * .run_us) | add) / (map(.run_us) | add)) | sort[]'
}

# agrees WHAT SEEN TIMED
agrees() { within "$1: 1 + the waiting that was seen, less the $3 that was timed" "1 + $2 - $3" 0.95 1.05; }

# judge WHAT COMMAND...: the job is another user's, and older than the daemon.
judge() {
	local job tid timed
	as_nobody "${@:2}" 5 0.5 >timers &
	job=$!
	sleep 1
	start
	sleep 2
	seeker status --json >status.json
	wait $job
	stop
	same "$1: ranks that finished" "$(wc -l <timers)" 2
	while read -r tid timed; do
		agrees "$1, status" "$(jq ".tasks[] | select(.tid == $tid).waiting" status.json)" "$timed"
		agrees "$1, log" "$(logged ".tid == $tid")" "$timed"
	done <timers
}

judge libgomp ./with-libgomp
judge libomp ./with-libomp
judge "Open MPI" "${openmpi[@]}" ./with-openmpi
judge MPICH mpirun.mpich -n 2 -bind-to hwthread ./with-mpich

# The daemon comes first here, so it sees Open MPI load its components.
start
cp "$root/tests/system/unequal.lammps" .
as_nobody "${openmpi[@]}" lmp -in unequal.lammps -log none >lammps.out
stop
mapfile -t seen < <(logged '.name == "lmp"')
# Its Sync timer is the wait at a barrier before each part of a step: least, mean and most.
read -r least most < <(awk '/^Loop time/ { all = $4 } $1 == "Sync" { print $3 / all, $7 / all }' lammps.out)
agrees "LAMMPS, heavy rank" "${seen[0]}" "$least"
agrees "LAMMPS, light rank" "${seen[1]}" "$most"

start
timeout 2 sh -c 'while :; do :; done' &
sleep 1.5
within "a program that never waits" "$(seeker status --json | jq '.tasks[0].waiting')" 0 0.02
stop
finish
