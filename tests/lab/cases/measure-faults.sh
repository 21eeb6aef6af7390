# shellcheck shell=sh disable=SC2016,SC2154
# `seeker doctor --measure` fails a stuck clock and a broken promise, and gives all back however it ends.
# full: --cpus 2
# long: --cpus 2
# host: cp "$SEEKER_BIN/../debug/examples/halted_load" synth_bench

governor performance
before=$(settings)
is_slowed() { [ "$(settings)" != "$before" ]; }
is_governed() { [ -S /run/seeker/control.sock ]; }
is_over() { ! is_slowed && ! pidof seekerd synth_bench seeker; }

# ends SIGNAL SECONDS CONDITION: sends it once that holds, which is not before so many seconds.
ends() {
	seeker doctor --measure -o never.json >/dev/null 2>&1 &
	measure=$!
	sleep "$2"
	eventually 20 "$1 when it $3: it gets there" "$3"
	kill "-$1" $measure && wait $measure
	[ "$1" = KILL ] || same "$1 when it $3: it has restored the machine" "$(settings) $(pidof seekerd synth_bench)" "$before "
	eventually 12 "$1 when it $3: nothing is left running or slowed" is_over
}
ends TERM 8 is_slowed
ends KILL 8 is_slowed
ends KILL 14 is_governed
same "no file is left" "$(find . -name never.json -o -name ".seeker-*")" ""

spin cpu 4 &
same "a busy machine is refused" "$(seeker doctor --measure 2>&1 | grep -c 'needs an idle machine')" 1
wait

echo 1 >/sys/module/lab/parameters/stuck
seeker doctor --measure --json -o stuck.json >doctor.json
same "a stuck clock fails" "$? $(jq .measurement.keeps_promise doctor.json) $(grep -c 'CPU 0-1 does not follow' doctor.json)" "1 false 1"
echo 0 >/sys/module/lab/parameters/stuck

[ "$tier" = long ] || return 0
# This daemon ignores its budget, holds every clock at its slowest, and shows no problem.
mv /usr/local/bin/seekerd /tmp/
printf '#!/bin/sh\nexec /tmp/seekerd --no-log --mutator static --init-layout 0,0\n' >/usr/local/bin/seekerd && chmod +x /usr/local/bin/seekerd
seeker doctor --measure -o broken.json >doctor.txt
same "a broken promise fails" "$? $(grep -c 'broke its promise on this work: pinned compute-bound' doctor.txt)" "1 1"
sed -n '/^Known work/,$p' doctor.txt
same "the machine is restored" "$(settings)" "$before"
