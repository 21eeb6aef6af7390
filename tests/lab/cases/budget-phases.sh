# shellcheck shell=sh
# The bound holds for tasks that change, and for tasks that share their CPUs.
# full: --cpus 2

governor schedutil
for ms in 200 2000; do
	governed $ms-ms "spin mem,dep 20 --phase $ms" "spin cpu,mix 20 --phase $ms"
	assert_bound mem,dep
	assert_bound cpu,mix
done

governed two-to-a-cpu "taskset -c 0 spin mem 30" "taskset -c 0 spin mem 30" "taskset -c 1 spin cpu 30" "taskset -c 1 spin mix 30"
for class in mem cpu mix; do assert_bound $class; done
assert_saving mem
