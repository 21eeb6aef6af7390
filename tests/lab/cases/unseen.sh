# shellcheck shell=sh disable=SC2154,SC2016
# What seeker cannot see or do is mended, or else shown with its cure.
# quick:
# full: --param sampling=0 --param domain=2 --cpus 4

rate=sys/kernel/perf_event_max_sample_rate
status() { seeker status --json | jq -c "$1"; }
# shows WHAT TEXT: in the status, and in the doctor's report.
shows() { same "$1" "$(status .problems | grep -c "$2") $(seeker doctor | grep -cm1 "$2")" "1 1"; }
printf 'max-slowdown = 20\nno-log = true\n[budgets.program]\nmem = 0\n' >rules.toml
governor performance

if [ "$(param sampling)" = N ]; then
	start --config rules.toml --cpus 0-2
	shows "counters that cannot sample leave rules idle" "no budget applies but the default"
	shows "half a policy is left out" "CPU 2 is not governed"
	stop
	exit $((failures > 0))
fi

as_nobody "taskset -c 1 spin mem 1000" &
for hiding in hidepid=2,gid=77 hidepid=4; do
	mount -o "remount,$hiding" /proc
	start --config rules.toml
	sleep 1
	same "under $hiding, another user's task has its budget" "$(status '[(.tasks[] | select(.name == "mem").budget), .problems[]]')" '[0]'
	stop
done
mount -o remount,hidepid=0 /proc
start --config rules.toml
mount -o remount,hidepid=4 /proc
shows "tasks that are hidden later are a problem" hidepid
mount -o remount,hidepid=0 /proc

# Like the kernel's own change, a write through another procfs is not heard.
original=$(cat /proc/$rate)
mkdir /other-proc && mount -t proc proc /other-proc
echo 50000 >/other-proc/$rate
seeker pause >/dev/null
same "a pause gives back the limit on sampling" "$(cat /proc/$rate)" "$original"
seeker resume >/dev/null
echo 2200000 >"$cpus/cpufreq/policy1/scaling_min_freq"
hears "nothing is saved on CPU 1"
echo 1100000 >"$cpus/cpufreq/policy1/scaling_min_freq"
echo 40000 >/proc/$rate
sleep 2
echo 30000 >/other-proc/$rate
stop
same "and an exit the administrator's" "$(cat /proc/$rate)" 40000

echo 0 >/proc/sys/fs/inotify/max_user_instances
start --config rules.toml
shows "inotify that is used up is a problem" max_user_instances
stop
