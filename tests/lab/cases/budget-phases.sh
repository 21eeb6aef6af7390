# shellcheck shell=sh
# The bound holds for tasks that change, and for tasks that share their CPUs.
# full: --cpus 2 --timeout 180
# host: cp "$ROOT/tests/lab/cases/budget-common" .
# shellcheck source=/dev/null
. budget-common

governor schedutil
for ms in 200 2000; do
	governed "spin mem,dep 20 --phase $ms" "spin cpu,mix 20 --phase $ms"
	assert_bound "$ms ms phases" mem,dep
	assert_bound "$ms ms phases" cpu,mix
done

governed "taskset -c 0 spin mem 20" "taskset -c 0 spin mem 20" "taskset -c 1 spin cpu 20" "taskset -c 1 spin mix 20"
for class in mem cpu mix; do assert_bound "two to a CPU" $class; done
within "mem's share of its best saving, two to a CPU" "$(share_of_best mem)" 0.6 1.05
