# shellcheck shell=sh disable=SC2154
# Budgets for programs and cgroups, from the file and at run time; then compare and profile.
# full: --cpus 2 --param power_pmu=0 --param energy_range_uj=20000000

governor performance
before=$(settings)
batch=/sys/fs/cgroup/batch
mkdir $batch
printf '%s\n' 'max-slowdown = "5%"' '[budgets.program]' 'mem = "0%"' '[budgets.cgroup]' '"/batch" = "20%"' >seekerd.toml
start --config seekerd.toml --no-log
# A clock keeps a budget of 0 % for a minute after its work has left, so each task has a CPU of its own.
taskset -c 0 spin mem 600 &
protected=$!
sh -c "echo \$\$ >$batch/cgroup.procs && exec taskset -c 1 spin mix 600" &
tolerant=$!
sleep 1
side_by_side rules "sleep 20"
within "the slowdown of a program at 0 %" "$(figure clock-slowdown mem)" 0 0
within "a cgroup at 20 % goes past the default budget" "$(figure slowdown mix)" 6 21
seeker status --json >status.json
same "the reason for the program's speed" "$(jq -r '.tasks[] | select(.name == "mem").reason' status.json)" protected
within "the sensitivity of the cgroup's task" "$(jq '.tasks[] | select(.name == "mix").sensitivity' status.json)" 0.4 0.6
seeker budget --cgroup /batch 0
sleep 0.2
side_by_side changed "sleep 1"
within "the slowdown of the cgroup at 0 %" "$(figure clock-slowdown mix)" 0 0
seeker compare -- true 2>refusal
same "compare beside a daemon" "$? $(grep -c 'seeker stop' refusal)" "1 1"
kill $protected $tolerant
stop

seeker compare --runs 2 --max-slowdown 20 --json -- spin mem --instructions 6e9 >compare.json
within "compare: energy with seeker over that without" "1 + $(jq .joules.change.mean compare.json)" 0.5 0.9
within "compare: time likewise" "1 + $(jq .seconds.change.mean compare.json)" 1 1.21
within "compare: watts without seeker, across wraps" "$(jq '.joules.own.mean / .seconds.own.mean' compare.json)" 12.9 13.1

seeker profile --steps 3 --runs 1 --name mix -o mix.csv -- spin mix --instructions 8e8
column() { awk -F, -v khz="$1" -v at="$2" '$3 == khz { print $at }' mix.csv; }
same "profile: the speeds" "$(cut -d, -f3 mix.csv | xargs)" "freq_khz 1100000 1700000 2200000"
within "profile: time at half speed" "$(column 1100000 4) / $(column 2200000 4)" 1.49 1.51
within "profile: watts at half speed" "$(column 1100000 5)" 7.2 7.3
within "profile: IPC" "$(column 2200000 6) / $(column 2200000 7)" 0.71 0.72
within "evaluate on that table" "$(seeker evaluate mix.csv --duration 3s --json | jq '.workloads[0].oracle_saving')" 0.02 0.15

for command in compare profile; do
	seeker $command -- false 2>failure
	same "$command of a command that fails" "$? $(grep -c '"false" failed' failure)" "1 1"
	# The first run only warms the caches.
	rm -f warm running
	seeker $command -- sh -c '[ -e warm ] || exec touch warm; touch running; sleep 60' 2>failure &
	tool=$!
	eventually 10 "$command runs its command" test -e running
	kill $tool
	wait $tool
	same "$command on a signal" "$? $(grep -c interrupted failure) $(settings)" "1 1 $before"
done
