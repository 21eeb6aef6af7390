# shellcheck shell=sh disable=SC2154,SC2016,SC3045
# The meters against the lab's truth. The energy counter wraps every 10 J.
# quick: --param energy_range_uj=10000000
# full: --cpus 4 --param little=2 --param energy_range_uj=10000000

# total FILE COLUMN [CONDITION]
total() { jq -s "map(select(${3:-true}).$2) | add" "$1"; }
speed() { echo "$2" >"$cpus/cpu$1/cpufreq/scaling_max_freq"; }
as_nobody() { su nobody -c "$*"; }
governor performance

# By CPU time "mem" would come first, but it runs on the slow CPU and so uses less energy than "cpu".
# The three are a factor of two apart, so that the meters' own load on CPU 0 cannot change their order.
speed 1 1100000
taskset -c 1 spin mem 90 &
slow=$!
taskset -c 0 spin cpu 90 &
fast=$!
taskset -c 0 spin mix 90 &
niced=$!
renice -n 10 -p $niced
# The meters stay off CPU 1, whose counts are then those of "mem", and go ahead of the load.
taskset -cp 0 $$ >/dev/null
renice -n -15 -p $$
mean_watts() { echo "($(last energy_uj) * 1e3 / $(last elapsed_ns))"; }

# The load is steady, so the truth's mean power holds for a meter's slightly shorter run too.
truth --reset
seeker power --backend perf --duration 3 -o perf.jsonl 2>perf.err &
seeker power --backend powercap --duration 3 -o powercap.jsonl 2>powercap.err
wait $!
snapshot
for backend in perf powercap; do
	tail -1 $backend.jsonl >end
	true_j="($(mean_watts) * $(jq -s '.[-1].elapsed_s - .[0].elapsed_s' $backend.jsonl))"
	within "$backend: the counter wrapped several times" "$true_j / 10" 3 100
	within "$backend: energy against the truth" "$(total end joules) / $true_j" 0.999 1.001
done
seeker power --duration 0.1 2>&1 | grep -q 'through perf'
same "perf events are preferred" $? 0
as_nobody seeker power --count 1 >denied.out 2>denied.err
same "a forbidden counter is an error with the cure" "$?:$(grep -c 'energy_uj.*chmod' denied.err):$(cat denied.out)" 1:1:

echo 'cpu_idle_watts = 5' >lab.toml
truth --reset
seeker ptop 1 --count 3 --params lab.toml -o ptop.jsonl 2>ptop.err
snapshot
within "ptop's rows against the truth" \
	"$(total ptop.jsonl cpu_j) / $(total ptop.jsonl interval_s '.kind == "idle"') / $(mean_watts)" 0.999 1.001
# The lab's own formula: 3 nF x f x V x V.
true_rank=$(awk -F '[. ]' '$3 == "run_ns" && NF == 5 && $2 ~ /cpu|mem|mix/ {
	v = 0.55 + $4 / 4e6; j[$2] += $5 * $4 * v * v } END { for (c in j) printf "%.0f %s\n", j[c] / 1e9, c }' /tmp/last |
	sort -rn | cut -d ' ' -f 2 | xargs)
ranked() { jq -rs "group_by(.name) | sort_by(-(map(.$1 // 0) | add)) | map(.[0].name | select(test(\"^(cpu|mem|mix)$\"))) | join(\" \")" ptop.jsonl; }
[ "$(param little)" != 0 ] || same "ptop's ranking" "$(ranked cpu_j)" "$true_rank"
same "ptop's ranking by memory" "$(ranked memory_j)" "mem mix cpu"
same "without socket tracepoints or their fallback, no network column is made up" \
	"$(grep -c 'no network columns' ptop.err)" "$(head -1 ptop.jsonl | grep -vc sent_bytes)"

true_ipc() { echo "($(last "class.$1.instructions") / $(last "class.$1.cycles"))"; }
truth --reset
seeker monitor --cores 1 --pids $fast --pids $niced -i 1.5 --count 1 -o monitor.jsonl 2>monitor.err
snapshot
for pair in 0:mem 1:cpu 2:mix; do
	within "monitor's IPC of ${pair#*:}" \
		"$(total monitor.jsonl perf_ipc ".group == ${pair%:*}") / $(true_ipc "${pair#*:}")" 0.999 1.001
done
within "monitor's misses per reference" \
	"$(total monitor.jsonl perf_llc_miss '.group == 2') / $(total monitor.jsonl perf_llc_ref '.group == 2')" 0.333 0.334
same "without resctrl its columns are absent" "$(grep -c l3_occup monitor.jsonl):$(grep -c 'mount -t resctrl' monitor.err)" 0:1
same "the meters changed no affinity" "$(mask $slow) $(mask $fast)" "1 0"
kill $niced

ipc_is() { tail -1 live.jsonl | jq -e ".perf_ipc > $1 and .perf_ipc < $2"; }
seeker monitor --pids $fast -e perf_ipc -i 0.2 -o live.jsonl &
monitor=$!
eventually 10 "monitor sees one process" ipc_is 1.9 2.1
as_nobody seeker monitor remove $fast 2>/dev/null
same "another user cannot change it" $? 1
seeker monitor add $slow && seeker monitor remove $fast
eventually 10 "monitor sees the other in its place" ipc_is 0.44 0.49
if [ "$(param little)" != 0 ]; then
	taskset -cp 3 $fast >/dev/null
	seeker monitor remove $slow && seeker monitor add $fast
	eventually 10 "a process is counted on a little core" ipc_is 1.27 1.4
fi
kill $monitor $slow $fast

seeker plog serve -d /tmp/plog 2>plog.err &
server=$!
eventually 10 "plog serves" test -S /tmp/plog/plog.sock
as_nobody seeker plog -d /tmp/plog -p $server -i 1 2>denied.err
same "a user cannot log root's process" "$?:$(grep -c 'not yours' denied.err)" 1:1
own=$(as_nobody 'seeker plog -d /tmp/plog -p $$ -i 1; :')
same "a user's own log is theirs alone" "$(stat -c %U:%a "$own")" nobody:600

if [ "$tier" = full ]; then
	speed 1 2200000
	taskset -cp 0-3 $$ >/dev/null
	# The truth is read by the measured command itself.
	seeker power -o command.jsonl -- sh -c 'truth --reset; spin cpu 20; cat /proc/lab_truth >/tmp/last' 2>/dev/null
	within "a command's energy" "$(total command.jsonl joules) * 1e6 / $(last energy_uj)" 0.999 1.001

	# Its threads really spin, which the lab makes cheap under this name.
	ln -s /usr/local/bin/seeker /tmp/waiting
	/tmp/waiting ptop calibrate --duration 3s -o measured.toml 2>calibrate.err
	setting() { sed -n "s/^$1 = //p" measured.toml; }
	within "calibrated idle power" "$(setting cpu_idle_watts)" 4.99 5.01
	# Two big cores draw 7.99 W each, and two little ones 1.28 W.
	within "calibrated top power" "$(setting cpu_max_watts)" 23.3 23.6

	seeker power bench --hz 100 --duration 3s -o bench.jsonl 2>/dev/null
	within "powercap agrees with perf events" \
		"$(total bench.jsonl value '.subject == "powercap" and .measure == "agreement"')" 99.9 100.1

	(ulimit -Sn 12 && seeker monitor --duration 0.1 >/dev/null 2>&1)
	same "a low soft limit on descriptors is raised" $? 0
	(ulimit -n 12 && seeker monitor --duration 0.1 2>&1) | grep -q 'ulimit -Hn'
	same "a low hard limit is explained" $? 0

	seeker monitor --cores 1 -e perf_ipc -i 0.2 -o live.jsonl &
	seeker ptop 0.2 -o hotplug.jsonl 2>hotplug.err &
	eventually 10 "ptop starts" test -s hotplug.jsonl
	echo 0 >"$cpus/cpu1/online"
	eventually 10 "an offline core has no IPC" sh -c 'tail -1 live.jsonl | grep -q "perf_ipc.:null"'
	echo 1 >"$cpus/cpu1/online"
	taskset -c 1 spin dep 30 &
	eventually 10 "monitor counts on it again when it returns" ipc_is 0.38 0.43
	taskset -c 1 spin mem 30 &
	eventually 10 "and so does ptop" sh -c 'grep -q "memory_bytes.:[1-9].*name.:.mem" hotplug.jsonl'
fi
