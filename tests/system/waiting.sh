#!/bin/bash
# What `seekerd --observe` sees of real runtimes' waiting, against the programs' own timers.
# Timed: this needs root, and two idle CPUs.
# shellcheck disable=SC2317,SC2016 # `eventually` calls the functions; jq has variables of its own
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
need libomp-dev libopenmpi-dev openmpi-bin libmpich-dev mpich lammps libtbb-dev g++ iproute2
export PYTHONPATH=${CARGO_TARGET_DIR:-$root/target}/tools/numpy
[[ -d $PYTHONPATH ]] || /usr/bin/python3 -m pip install -q --root-user-action=ignore --target "$PYTHONPATH" numpy || exit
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
cc -static -fopenmp openmp.o -o static 2>/dev/null
cc -O2 -Wall -Werror -fopenmp -DSPIN= "$source" -o with-bare-loop
cc -O2 -Wall -Werror -fopenmp '-DSPIN=sched_yield()' "$source" -o with-yield
cc -O2 -Wall -Werror "$root/tests/system/busy.c" -o busy
c++ -O2 -Wall -Werror "$root/tests/system/pool.cpp" -ltbb -o pool
cp -r "$PYTHONPATH" "$root/tests/system/products.py" .
PYTHONPATH=$work/numpy
chmod -R a+rX .
mkdir -m 777 scratch
export SEEKER_RUNTIME_DIR=$work/run OMP_PROC_BIND=true TMPDIR=$work/scratch HOME=$work/scratch
as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
openmpi=(mpirun.openmpi -n 2 --use-hwthread-cpus --bind-to hwthread)

start() {
	rm -f log_*
	seekerd --observe --max-slowdown 5% --log "$work/log_" "$@" >/dev/null 2>>seekerd.log &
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
agrees() { within "$1: 1 + the waiting that was seen, less the $3 that was timed" "1 + $2 - $3" "${range[@]}"; }
range=(0.95 1.05)

# judge WHAT THREADS COMMAND...: the job is another user's, and older than the daemon.
judge() {
	local job tid timed
	as_nobody "${@:3}" >timers &
	job=$!
	sleep 1
	start
	sleep 2
	seeker status --json >status.json
	wait $job
	stop
	same "$1: threads that were timed" "$(wc -l <timers)" "$2"
	while read -r tid timed; do
		agrees "$1, status" "$(jq ".tasks[] | select(.tid == $tid).waiting" status.json)" "$timed"
		agrees "$1, log" "$(logged ".tid == $tid")" "$timed"
	done <timers
}

judge libgomp 2 ./with-libgomp 4 0.5
judge libomp 2 ./with-libomp 4 0.5
judge "Open MPI" 2 "${openmpi[@]}" ./with-openmpi 4 0.5
judge MPICH 2 mpirun.mpich -n 2 -bind-to hwthread ./with-mpich 4 0.5
judge "Open MPI that yields" 2 "${openmpi[@]}" --mca mpi_yield_when_idle 1 ./with-openmpi 4 0.25
judge "static libgomp" 2 ./static 4 0.5
judge "a bare loop" 2 ./with-bare-loop 4 0.5
judge "a loop that yields" 2 ./with-yield 4 0.5
# These timers count some work as waiting, or the reverse: sending messages, stealing tasks, waiting within a product.
range=(0.9 1.1)
judge "Open MPI over TCP" 2 "${openmpi[@]}" --mca btl tcp,self --mca btl_tcp_if_include lo ./with-openmpi 4 0.5
judge OpenBLAS 1 env -u OMP_PROC_BIND /usr/bin/python3 products.py 4 600 0.01
judge oneTBB 1 ./pool 4
range=(0.95 1.05)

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

# never_waits WHAT MOST COMMAND...
never_waits() {
	as_nobody "${@:3}" >/dev/null &
	sleep 1.7
	within "waiting in $1" "$(seeker status --json | jq '.tasks | max_by(.cpu_share).waiting')" 0 "$2"
	wait $!
}
start
for kind in count search chase flagged locks clocks calls; do never_waits "work of the kind $kind" 0.02 ./busy $kind 2; done
never_waits "a shell's loop" 0.02 timeout 2 sh -c 'while :; do :; done'
never_waits "a matrix product" 0.05 /usr/bin/python3 products.py 2 2000 0
stop
start --wait-libraries libscipy_openblas64_
never_waits "a product in a library that is said only to wait" 0.1 env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 products.py 2 2000 0
stop
finish
