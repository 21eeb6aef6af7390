# shellcheck shell=sh disable=SC2016
# The light rank of an unequal job is slowed into its slack, though no library's name shows its
# waiting, or though each rank has a parent of its own.
# full: --cpus 3
# host: . "$ROOT/tests/system/debian" && need libmpich-dev mpich
# host: mpicc.mpich -O2 -Wall -Werror -DMPI "$ROOT/tests/lab/guest/ranks.c" -o mpi-ranks
# host: cp /usr/bin/mpiexec.hydra /usr/bin/hydra_pmi_proxy .
# host: cc -O2 -fopenmp -static "$ROOT/tests/lab/guest/ranks.c" -o static-ranks 2>/dev/null

mkdir -p /dev/shm
export OMP_WAIT_POLICY=active UCX_TLS=sm,self UCX_LOG_FILE=stderr
governor performance
taskset -pc 2 $$ >/dev/null
judge_job static "taskset -c 0,1 static-ranks" "cpu 2.2e8 cpu 1.1e8" 7

printf '#!/bin/sh\nmpi-ranks "$@" | cat\n' >/tmp/wrapper && chmod +x /tmp/wrapper
judge_job wrapped "mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2 /tmp/wrapper" "cpu 2.2e8 cpu 1.1e8" 7
