# shellcheck shell=sh disable=SC3043,SC2154
# The original's walk-through, with no option but the published two: start, run work, rotate,
# stop, decode, pull, interp, smooth, maxmin.
# quick: --cpus 2

logs=/var/log/seeker
start --delta 4 --interval 125
for run in 0 1; do
	seeker launch core 3 spin cpu 1.5 core 3 spin mem 1.5 >"times$run" 2>/dev/null
	same "launch prints a time for each job" "$(grep -c '^"spin" [0-9.]*$' "times$run")" 2
	# A task that has only just ended is named in the next log too.
	sleep 0.5
	[ $run = 1 ] || seeker rotate || fail "seeker rotate"
done
seeker stop || fail "seeker stop"
wait "$daemon"
same "seekerd's exit status" $? 0
same "the summary names the log" "$(grep -c "decodelog $logs/log_1" daemon.out)" 1

for run in 0 1; do
	decodelog <$logs/log_$run >decoded$run || fail "decodelog of log_$run"
	seeker pull --input decoded$run --output run$run --cpus 2 >/dev/null || fail "pull of log_$run"
	for file in cpu.sch mem.sch MUT_REQ MUT_GIV CPUST_0 CPUST_1; do
		[ -s run$run/$file ] || fail "run$run/$file is empty"
	done
	seeker interp run$run/mem.sch even$run 20 >/dev/null 2>&1 || fail "interp of run $run"
	seeker smooth even$run smooth$run 2 || fail "smooth of run $run"
done
seeker pull --input $logs/log_1 --output direct --cpus 2 >/dev/null
cmp direct/mem.sch run1/mem.sch || fail "pull reads a binary log as it reads a decoded one"

seeker maxmin band smooth0 smooth1 || fail maxmin
same "the header" "$(head -n 1 band.max)" INSTR,RE_IPC,RF_IPC,STATE
within "rows" "$(wc -l <band.max)" 20 60
# interp rises from zeros during the first quantum, and smooth spreads that over two more rows.
least() { tail -n +8 "$1" | cut -d, -f"$2" | sort | head -n 1; }
within "the memory-bound task's lowest IPC" "$(least band.min 2)" 0.24 0.55
within "its lowest state" "$(least band.min 4)" 0 1
same "rows whose minimum is over their maximum" \
	"$(paste -d, band.min band.max | awk -F, 'NR > 1 && ($2 > $6 || $4 > $8)' | wc -l)" 0
