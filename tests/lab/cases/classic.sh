# shellcheck shell=sh disable=SC3043,SC2154
# The published command governs a full machine, its log tells the truth, and all is given back.
# Then it follows a lone task: one that is pinned, and one that changes phase.
# quick: --cpus 4
# full: --cpus 4 --param domain=2 --param refcycles=0
# full: --cpus 4 --param driver=setpolicy
# full: --cpus 4 --param clock=2
# full: --cpus 4 --param little=2
# host: cp "$ROOT/tests/lab/cases/classic-common" .
# shellcheck source=/dev/null
. classic-common

[ "$(param driver)" = setpolicy ] || governor ondemand
before=$(settings)
spin_mix
sleep 0.5
watch_for 1
baseline=$(watts)
end_mix

start --delta 4 --interval 125 --log log_
truth --reset
spin_mix
sleep 2
watch_for 3
stop
assert_sorted
within "power against the kernel's governor" "$(watts) / $baseline" 0 0.9
same "governors and limits afterwards" "$(settings)" "$before"
for task in $mix; do same "task $task's mask afterwards" "$(mask "$task")" 0-3; done
end_mix

decodelog <log_0 >log.txt
same "decodelog's exit status" $? 0
length=$(decodelog --format csv --kind state log_0 | awk -F, 'END { print $3 }')
decodelog --format csv --kind sch log_0 >quanta.csv
for class in cpu mem; do
	# Over the time watched: the instructions a second, and the mean of the logged IPCs by cycles.
	awk -F, -v class=$class -v from=$((length - 3000)) '
		NR == 1 || $6 != class || $3 < from { next }
		!first { first = $3 }
		$3 > first { last = $3; instructions += $8; cycles += $9; ipc += $12 * $9 }
		END { printf "%.0f %f\n", 1e3 * instructions / (last - first), ipc / cycles }' quanta.csv >sums
	read -r rate ipc <sums
	instructions=$(grew "class.$class.instructions")
	within "$class: logged over true instructions" \
		"$rate / (1e9 * $instructions / $(grew elapsed_ns))" 0.99 1.01
	within "$class: 1 + the error of the logged IPC" \
		"1 + $ipc - $instructions / $(grew "class.$class.cycles")" 0.875 1.125
done

within "the log's length over the work's" "$length * 1e6 / $(last elapsed_ns)" 1 1.05
same "each CPU's residencies" \
	"$(awk -F, '$1 == "t" { ms[$2] += $4 } END { print ms[0], ms[1], ms[2], ms[3] }' log.txt)" \
	"$length $length $length $length"
within "the most steps in an interval" "$(most_steps log_0)" 1 4

start --delta 4 --interval 125 --init-layout 0,0,0,0 --no-log
taskset -c 3 spin cpu 600 &
pinned=$!
sleep 2
watch_for 1
within "a pinned task's time in the top two states" "$(share cpu "$fast")" 0.99 1
same "its mask" "$(mask $pinned)" 3
kill $pinned
stop

# Crossing from one end to the other takes three intervals, a fifth of a phase.
start --delta 4 --interval 125 --no-log
spin cpu,mem 600 --phase 2000 &
sleep 2
watch_for 4
within "compute phases' time in the top two states" "$(share cpu "$fast")" 0.7 1
within "memory phases' time in the bottom two" "$(share mem "$slow")" 0.7 1
stop
