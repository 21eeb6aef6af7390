# shellcheck shell=sh disable=SC2154,SC2086
# SIGKILL at seeded random moments, each followed by `seeker restore`.
# On the host's clock the CPUs truly race, and where the kills fell is not judged.
# quick: --clock host
# full: --clock host
# full:
# host: cc -O2 -Wall -Werror -static "$ROOT/tests/lab/cases/interrupt.c" -o interrupt
case $tier-$clock in quick-*) rounds=9 ;; *-host) rounds=30 ;; *) rounds=100 ;; esac
governor ondemand
echo 2000000 >"$cpus/cpufreq/policy1/scaling_max_freq"
echo 70 >"$cpus/cpufreq/ondemand/up_threshold"
spin cpu 1000 &
fast=$!
spin mem 1000 &
slow=$!
state() { echo "$(settings) $(cat "$cpus/cpufreq/ondemand/up_threshold") $(mask $fast) $(mask $slow) $(mask $$)"; }
microseconds() { read -r _ ns </proc/lab_truth && echo $((ns / 1000)); }
sleep 0.2
before=$(state)

# How long start-up and shutdown take here, so that kills can fall all over them.
mkfifo messages
began=$(microseconds)
seekerd --interval 50 --no-log >/dev/null 2>messages &
daemon=$!
exec 3<messages
read -r _ <&3
startup=$(($(microseconds) - began))
sleep 1
began=$(microseconds)
stop
shutdown=$(($(microseconds) - began))
exec 3<&-

# The classic policy's rounds wait for a narrowed mask.
is_owed() { case $1 in --interval*) grep -q mask /run/seeker/journal ;; *) [ -e /run/seeker/journal ] ;; esac; }
seed=$(uname -r | cut -d. -f2) whole=0 owed='' masks=0
for round in $(seq $rounds); do
	seed=$(((seed * 1103515245 + 12345) % 2147483648))
	draw=$((seed / 65536 % 1000))
	options="--interval 50"
	[ $((round % 2)) = 1 ] || options="--max-slowdown 20"
	seekerd $options --no-log >/dev/null 2>messages &
	daemon=$!
	exec 3<messages
	case $((round % 3)) in
	0) usleep $((draw * startup / 1000)) ;;
	1) read -r _ <&3 && eventually 20 "round $round changes something" is_owed "$options" >>waits && usleep $((draw * 500)) ;;
	# Restoring may take only the first hundredth of a shutdown, so the kills fall at every scale.
	2) read -r _ <&3 && usleep 600000 && interrupt $daemon $((draw * shutdown / 1000 >> (round / 3 % 8))) ;;
	esac
	kill -KILL $daemon 2>/dev/null
	[ ! -e /run/seeker/journal ] || owed="$owed$((round % 3))"
	! grep -qs mask /run/seeker/journal || masks=$((masks + 1))
	if seeker restore 2>restore.err && [ "$(state)" = "$before" ]; then
		whole=$((whole + 1))
	else
		echo "round $round ($options): $(state)" && cat restore.err
	fi
	wait $daemon 2>/dev/null
	exec 3<&-
done
same "rounds after which everything was back" $whole $rounds
left() { printf %s "$owed" | tr -cd "$1" | wc -c; }
within "kills while running that left something to restore" "$(left 1)" $((rounds / 3)) $rounds
if [ "$clock" = virtual ]; then
	within "kills during start-up that did" "$(left 0)" 1 $rounds
	within "kills during shutdown that did" "$(left 2)" 1 $rounds
fi
within "rounds that left a mask" $masks 1 $rounds

start --interval 50
seekerd --max-slowdown 5 2>second.err
same "a second daemon is refused, and names the first" "$? $(grep -c "process $daemon" second.err)" "1 1"
has_lines() { decodelog /var/log/seeker/log_0 | grep -q '^p,'; }
eventually 10 "the log is written" has_lines
kill -KILL $daemon
wait $daemon 2>/dev/null
decodelog /var/log/seeker/log_0 >lines
same "a killed daemon's log decodes" "$? $(grep -cm1 '^p,' lines)" "0 1"
start --max-slowdown 20
hears "that an earlier run left"
stop
same "the next start recovers too" "$(state)" "$before"

if [ "$tier" = full ]; then
	start --interval 50
	echo 0 >/sys/module/lab/parameters/refuse_governor
	kill $daemon
	wait $daemon
	same "a failed restore exits 1 and names the file" "$? $(grep -c 'policy0/scaling_governor' daemon.err)" "1 1"
	same "the other policy is restored" "$(cat "$cpus/cpufreq/policy1/scaling_governor")" ondemand
	echo -1 >/sys/module/lab/parameters/refuse_governor
	seeker restore
	same "and a retry does the rest" "$? $(state)" "0 $before"
fi
