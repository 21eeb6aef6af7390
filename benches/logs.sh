#!/bin/bash
# decodelog and pull beside mawk: logs.sh [speed] [tasks]. It needs 3 GB in $TMPDIR.
set -euo pipefail
PATH=${SEEKER_BIN:?set it to the folder of the release programs}:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SEEKER_RUNTIME_DIR=$work/run

# The same files as pull, in one pass, for a log whose names come first and need no escaping.
cat >pull.awk <<'AWK'
BEGIN { FS = OFS = "," }
$1 == "s" {
	printf "%.0f,%.0f,%s,%s,%s,%s,%s,%s,%s,%s\n", instructions[$3] += $5, cycles[$3] += $10,
		$2, $5, $10, $4, $6, $9, $7, $8 >file[$3]
	next
}
$1 == "t" { print $3, $4 >("awk/CPUST_" $2); next }
$1 == "p" && !($2 in file) {
	n = copies[$3]++
	file[$2] = "awk/" $3 (n ? "_" n : "") ".sch"
	printf "" >file[$2]
}
$1 == "m" {
	split(substr($0, 3), part, /,[rg]/)
	print part[1] part[2] >"awk/MUT_REQ"
	print part[1] part[3] >"awk/MUT_GIV"
}
AWK

# measure COMMAND...: sets $seconds and $kb to the least of $repeats runs' wall time, and its memory.
measure() {
	for ((run = 0; run < ${repeats:-3}; run++)); do
		rm -rf out
		command time -f '%e %M' "$@" 2>&1 >/dev/null | tail -1
	done | sort -n >timings
	read -r seconds kb <timings
}

# row WHAT [RIVAL_SECONDS]
row() {
	mawk -v what="$1" -v rival="${2-}" -v s="$seconds" -v kb="$kb" 'BEGIN {
		printf "%-44s %6.2f s %6.1f MB", what, s, kb / 1024
		if (rival) printf "  %4.1f times as fast", rival / s
		print "" }'
}

# scenario TASK_OPTIONS: 32 CPUs, half of them on memory-bound work.
scenario() {
	printf '[[machine.cores]]\ncpus = "0-31"\nmhz = [1200, 1600, 2000, 2400, 2800]\n'
	printf '[[task]]\nname = "%s"\ncopies = 16\njitter = 0.3\n%s\n' \
		compute "${1//WORK/cpu}" memory "${1//WORK/mem}"
}

# simulate NAME SECONDS: writes NAME_0 and NAME.txt.
simulate() {
	seekerd --simulate scenario.toml --interval 125 --duration "$2s" --log "$1_" >/dev/null 2>&1
	decodelog "$1_0" >"$1.txt"
	echo "# $(wc -l <"$1.txt") records of $(grep -c ^p "$1.txt") tasks:" \
		"$(wc -c <"$1_0") bytes, and $(wc -c <"$1.txt") as ASCII"
}

speed() {
	echo "# Targets: decodelog faster than mawk's sum, in constant memory; pull 5 times as fast as mawk."
	scenario 'phases = [{ work = "WORK", time = "3s" }, { work = "mix", time = "1s" }]' >scenario.toml
	for duration in 760 7600; do
		simulate "log$duration" $duration
		local binary=log${duration}_0 ascii=log$duration.txt rival
		# shellcheck disable=SC2016
		measure mawk -F, '{ sum += $5 } END { print sum }' "$ascii"
		row "mawk, summing a column"
		rival=$seconds
		measure decodelog "$binary"
		row decodelog "$rival"

		rm -rf awk && mkdir awk
		repeats=1 measure mawk -f pull.awk "$ascii"
		row "mawk, making pull's files"
		rival=$seconds
		for log in "$binary" "$ascii"; do
			measure seeker pull --input "$log" --output out
			row "seeker pull --input $log" "$rival"
			diff -rq awk out
		done
	done
	rm -rf awk out log*
}

tasks() {
	echo "# All tasks alive at once, 20 quanta each, under a limit of 1,024 open files."
	ulimit -n 1024
	for count in 10000 100000; do
		mawk -v n=$count 'BEGIN {
			for (tid = 0; tid < n; tid++) print "p," tid ",worker"
			for (i = 0; i < 20 * n; i++) print "s," int(i / n) "," i * 7919 % n ",3,10000450,0.8750,3,2,2,14790000"
		}' >crowd.txt
		repeats=1 measure seeker pull --input crowd.txt --output out --what sch
		row "seeker pull, $count tasks"
		[[ $(find out -type f | wc -l) == "$count" && $(wc -l <"out/worker_$((count - 1)).sch") == 20 ]]
	done
}

(($#)) || set -- speed tasks
for part; do
	case $part in
	speed) speed ;;
	tasks) tasks ;;
	*) echo "logs.sh: no part $part" >&2 && exit 2 ;;
	esac
done
