# shellcheck shell=sh disable=SC2154
# seeker trial, and the energy of CPUs that are left out.
# full: --cpus 2 --param lag_us=3000 --param uncore_mhz=800,2400

governor performance
before=$(settings)
taskset -c 0 spin mem 600 &
load=$!
# It starts 2 s before a pair does, and the truth covers just its periods.
until [ $(($(date +%s) % 8)) = 6 ]; do sleep 0.2; done
seeker trial --max-slowdown 10% --for 32s --period 4s -o first --json >trial.json &
trial=$!
sleep 1.9 && truth --reset && sleep 32 && keep trial
wait $trial
same "trial: it finds the saving" "$? $(jq -r '"\(.finding) \(.pairs)"' trial.json)" "0 saves 4"
cat first/verdict.txt
# The whole effect on the load arose in the governed half of the time, where it is twice as large.
within "trial: its saving less the truth, in points" \
	"100 * $(jq .saving.mean trial.json) - 2 * $(figure saving mem) / (1 - $(figure slowdown mem) / 100)" -2 2
within "trial: ungoverned watts, which are 12.99" "$(jq .ungoverned_watts trial.json)" 12.9 13.1
within "trial: its saving, which is at best 40 %" "$(jq .saving.mean trial.json)" 0.15 0.42
same "trial: half its periods are governed" "$(cut -d, -f5 first/periods.csv | sort | xargs)" "0 0 0 0 1 1 1 1 governed"
same "trial: it has a report, and the machine is restored" "$(grep -c 'seeker report' first/report.html) $(settings)" "1 $before"
same "trial: its periods start by the wall clock" "$(awk -F, 'NR > 1 && $3 % 4000 < 200' first/periods.csv | wc -l)" 8
cp -r first other
seeker trial --merge first other --json >merged.json
within "trial: two such nodes have the same saving" "$(jq .saving.mean merged.json) - $(jq .saving.mean trial.json)" -1e-9 1e-9
within "trial: and twice the power" "$(jq .ungoverned_watts merged.json)" 25.8 26.2

seeker trial -o second >second.txt &
trial=$!
eventually 10 "a second trial starts" test -e second/periods.csv
kill $trial && wait $trial
same "trial: a signal ends it with a verdict" "$? $(grep -c 'ended before' second.txt) $(settings)" "0 1 $before"

seeker trial --max-latency 20% --uncore -o third >/dev/null &
trial=$!
eventually 10 "a third trial starts" test -e third/periods.csv
same "trial: its daemon has the latency budget and the uncore" "$(seeker status --json | jq -r '"\(.max_latency) \(.options.uncore)"')" "0.2 true"
kill -9 $trial
eventually 10 "trial: killed outright, it leaves no daemon" is '' pidof seekerd
same "trial: and the machine is restored" "$(settings)" "$before"
kill $load

mkdir /sys/fs/cgroup/inside
sh -c 'echo $$ >/sys/fs/cgroup/inside/cgroup.procs && exec taskset -c 0 spin cpu 600' &
taskset -c 1 spin cpu 600 &
start --max-slowdown 0% --cpus 0 --no-log
billed() { seeker status --json | jq -r '"\(.cgroups[] | select(.path == "/inside").joules) \(.measured_joules)"'; }
sleep 2
first=$(billed) && sleep 2 && second=$(billed)
within "--cpus 0: one of two busy CPUs bears half the energy" "(${second% *} - ${first% *}) / (${second#* } - ${first#* })" 0.45 0.55
stop
