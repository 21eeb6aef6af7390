# shellcheck shell=sh
# Ranks at MPICH's own barrier, started by its launcher: memory-bound ones, and unequal ones.
# full: --cpus 3
# host: . "$ROOT/tests/system/debian" && need libmpich-dev mpich
# host: mpicc.mpich -O2 -Wall -Werror -DMPI "$ROOT/tests/lab/guest/ranks.c" -o mpi-ranks
# host: cp /usr/bin/mpiexec.hydra /usr/bin/hydra_pmi_proxy .

mkdir -p /dev/shm
export UCX_TLS=sm,self UCX_LOG_FILE=stderr
governor performance
taskset -pc 2 $$ >/dev/null
launch="mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2 mpi-ranks"
judge_job memory-bound "$launch" "mem 2.75e7 mem 2.75e7" 10
judge_job unequal "$launch" "cpu 2.2e8 cpu 1.1e8" 7
