# shellcheck shell=sh disable=SC2154
# seeker doctor --measure and seeker trial, and the energy of CPUs that are left out.
# noisy
# full: --cpus 2 --param lag_us=3000 --timeout 100

governor performance
before=$(settings)
seeker doctor --measure --json >doctor.json
same "doctor: a machine that follows passes" "$? $(jq .measurement.keeps_promise doctor.json)" "0 true"
within "doctor: the lag, in ms" "1000 * $(jq .measurement.calibration.lag_seconds doctor.json)" 1.5 6
same "doctor: the machine is restored" "$(settings)" "$before"

jq -c .measurement doctor.json
# Emulation makes the tools costly, so they keep to a CPU of their own.
taskset -p 2 $$ >/dev/null
taskset -c 0 spin mem 600 &
load=$!
truth --reset
seeker trial --max-slowdown 10% --for 32s --period 4s -o first --json >trial.json
same "trial: it finds the saving" "$? $(jq -r '"\(.finding) \(.pairs)"' trial.json)" "0 saves 4"
snapshot
cat first/verdict.txt
# The whole effect on the load arose in the governed 16 s. Its delay also lengthens the package's 5 W.
delay="($(last class.mem.run_ns) - $(last class.mem.base_ns)) / 1e9"
saved="(($(last class.mem.base_uj) - $(last class.mem.energy_uj)) / 1e6 - 5 * $delay)"
within "trial: its saving, against the truth" "1 + $(jq .saving.mean trial.json) - $saved / (12.99 * (16 - $delay))" 0.95 1.05
within "trial: ungoverned watts, which are 12.99" "$(jq .ungoverned_watts trial.json)" 12.5 13.7
within "trial: its saving, which is at best 40 %" "$(jq .saving.mean trial.json)" 0.15 0.42
same "trial: half its periods are governed" "$(cut -d, -f5 first/periods.csv | sort | xargs)" "0 0 0 0 1 1 1 1 governed"
same "trial: it has a report, and the machine is restored" "$(grep -c 'seeker report' first/report.html) $(settings)" "1 $before"

seeker trial -o second >second.txt &
trial=$!
eventually 10 "a second trial starts" test -e second/periods.csv
kill $trial && wait $trial
same "trial: a signal ends it with a verdict" "$? $(grep -c 'ended before' second.txt) $(settings)" "0 1 $before"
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
