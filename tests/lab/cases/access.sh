# shellcheck shell=sh disable=SC2154,SC3045
# Privileges, other users, a profiler, a full disk, and speeds set by hand.
# quick: --param counters=4 --autoload cpufreq_userspace
governor ondemand
before=$(settings)
as_nobody seekerd --delta 4 2>refusal
same "no privilege is refused with its cure" "$? $(grep -cm1 sudo refusal) $(grep -c -- --observe refusal)" "1 1 1"
(ulimit -n 12 && seekerd --delta 4 2>refusal)
same "too few descriptors are reported with the number needed" "$? $(grep -c 'EMFILE.*needs [0-9]' refusal)" "1 1"
same "neither has changed anything" "$(settings)$(find /run /var/log -mindepth 1)" "$before"

taskset -c 1 spin mem 300 &
secret=$!
as_nobody "spin cpu 3" &
as_nobody seekerd --observe --duration 1200ms --json >observed 2>/dev/null
same "an unprivileged observer follows its own processes" "$(jq -c '[.tasks[0].name, ([.tasks[].uid] | unique)]' observed)" '["cpu",[65534]]'
wait $!

mkdir /var/log/seeker && mount -t tmpfs -o size=64k,mode=755 tmpfs /var/log/seeker
echo 2 >/proc/sys/kernel/perf_event_paranoid
umask 0
ulimit -S -n 24
SUDO_UID=65534 start --delta 4 --interval 125
ulimit -S -n 1024
within "the soft limit on descriptors is raised" "$(awk '/open files/ { print $4 / $5 }' /proc/"$daemon"/limits)" 1 1
same "an unloaded userspace governor is loaded" "$(cat "$cpus/cpufreq/policy0/scaling_governor")" userspace
held() { awk '/^Name/ { name = $2 } '"$1"' { print $2 }' /proc/"$daemon"/task/*/status | sort -u; }
same "every thread but the reader of mappings keeps only PERFMON, SYS_NICE and IPC_LOCK" \
	"$(held '/^Cap(Prm|Eff)/ && name != "seeker-maps"')" 0000004000804000
same "that one adds SYS_PTRACE, and none can gain more" \
	"$(held '/^CapBnd/ || /^Cap(Prm|Eff)/ && name == "seeker-maps"')" 0000004000884000
same "others can write to no file or folder" "$(find /run/seeker /var/log/seeker ! -type s -perm +022)" ""
same "the user who ran sudo can read the log" "$(as_nobody head -c 1 /var/log/seeker/log_0 | wc -c)" 1
eventually 20 "root sees the task" sh -c "seeker status --json | grep -q '\"tid\": $secret,'"
same "another user sees none of root's" "$(as_nobody seeker status --json | jq '[.tasks[] | select(.uid == 0)] | length')" 0
as_nobody seeker stop 2>refusal
same "and cannot stop the daemon" "$? $(grep -c owner refusal)" "1 1"

share_counted() { count -c 1 instructions,cycles,ref-cycles sleep 1 | awk '{ ns[$1] = $2 } END { print ns["running_ns"] / ns["enabled_ns"] }'; }
within "a profiler shares the counters" "$(share_counted)" 0.45 0.55
count -x -c 1 instructions,cycles,ref-cycles sleep 5 >/dev/null &
hears "the counters of CPU 1 give nothing"
eventually 3 "a CPU whose counters are taken runs fast" is 2200000 truth cpu1.khz
wait $!
seeker pause
same "a pause restores the clocks" "$(settings)" "$before"
same "and frees the counters" "$(share_counted)" 1
seeker resume

cat /dev/zero >/var/log/seeker/ballast 2>/dev/null
taskset -c 0 spin cpu,mem 300 --phase 300 &
hears "log records are being dropped"
runs_at 1 1100000 "governing goes on with a full disk"
kill $!
seeker speed -p=0,0 2>refusal
same "speed does not fight the daemon" "$? $(grep -c "process $daemon" refusal)" "1 1"
stop
same "the summary counts the dropped records" "$(grep -c '[1-9][0-9]* records dropped' daemon.out)" 1
same "settings" "$(settings)" "$before"

speeds() { echo "$(truth cpu0.khz) $(truth cpu1.khz)"; }
seeker speed -p=1,3 && seeker speed -p 2
same "speed sets the CPUs named, and leaves the rest" "$(speeds)" "1700000 2000000"
seeker speed -p=0,5
same "a state out of range changes nothing" "$? $(speeds)" "2 1700000 2000000"
seeker restore
same "restore undoes it" "$(settings)" "$before"
seeker pattern -p=0,4 -i=50,150 -c=1 &
eventually 10 "the pattern starts" is userspace cat "$cpus/cpufreq/policy1/scaling_governor"
truth --reset && sleep 2 && snapshot
within "it holds each state for its time" "$(last cpu1.busy_ns.1100000) / $(last cpu1.busy_ns)" 0.24 0.26
kill $! && wait $!
same "and restores on a signal" "$? $(settings)" "0 $before"
