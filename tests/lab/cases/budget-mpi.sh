# shellcheck shell=sh
# Ranks at MPICH's own barrier, started by its launcher: memory-bound ones, and unequal ones.
# noisy
# full: --cpus 3
# host: . "$ROOT/tests/system/debian" && need libmpich-dev mpich
# host: mpicc.mpich -O2 -Wall -Werror -DMPI "$ROOT/tests/lab/cases/ranks.c" -o ranks
# host: cp "$ROOT/tests/lab/cases/budget-common" /usr/bin/mpiexec.hydra /usr/bin/hydra_pmi_proxy .
# shellcheck source=/dev/null
. budget-common

mkdir -p /dev/shm
export UCX_TLS=sm,self UCX_LOG_FILE=stderr
governor performance
taskset -pc 2 $$ >/dev/null
launch="mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 2 ranks"
judge_job "memory-bound ranks" "$launch" "mem 2.75e7 mem 2.75e7" 0.75
judge_job "unequal ranks" "$launch" "cpu 2.2e8 cpu 1.1e8" 0.85
