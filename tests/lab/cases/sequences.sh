# shellcheck shell=sh disable=SC2154,SC2086,SC3043
# Restoring as a property. Each seeded sequence of steps runs twice, without the daemon and with it,
# and must leave the same governors, limits and masks. The full boots run 100 between them.
#
# The sequences leave out only what no program could tell apart, as docs/safety.md lists: a cap
# while a job has that policy's settings saved, and writes of two programs within 0.2 s.
# quick: --cpus 3
# full: --cpus 3 --clock host
# full: --cpus 3 --param driver=setpolicy
# full: --cpus 4
# full: --cpus 4 --param domain=2
# full: --cpus 4 --param clock=2
count=20
[ "$tier" = full ] || count=5
steps_each=5
width=$(nproc) driver=$(param driver) domain=$(param domain)
seed=$((0x$(echo "$tier $width $driver $domain $(param clock) $(uname -r | cut -d. -f1,2)" | md5sum | cut -c1-7)))
groups=/sys/fs/cgroup
if [ "$driver" = table ]; then usual=ondemand; else usual=powersave; fi

# draw N: sets $drawn to a number below N.
draw() {
	seed=$(((seed * 1103515245 + 12345) % 2147483648))
	drawn=$((seed / 65536 % $1))
}
# pick WORD...: sets $picked to one of them.
pick() { draw $# && shift $drawn && picked=$1; }

# Sets $steps: words of the form ACTION:ARGUMENT:ARGUMENT.
compose() {
	local left=$steps_each policy cpu job=''
	steps=
	while [ $((left -= 1)) -ge 0 ]; do
		draw $((width / domain)) && policy=$((drawn * domain))
		draw $((width - 1)) && cpu=$((drawn + 1))
		pick hotplug hotplug hotplug replug pause reload crash job job brief cap cap cpuset heat
		case $picked in
		hotplug | replug) steps="$steps $picked:$cpu" ;;
		job | brief)
			if [ -n "$job" ]; then
				steps="$steps end_job" job=''
			elif [ $picked = brief ]; then
				steps="$steps brief_job:$policy"
			else
				job=$policy
				pick 1100000 1700000 speed && steps="$steps begin_job:$policy:$picked"
			fi
			;;
		cap)
			pick max_freq:1100000 max_freq:1700000 max_freq:2200000 min_freq:1400000 governor:performance
			[ "$job" = $policy ] || steps="$steps cap:$policy:$picked"
			;;
		cpuset) pick 0 0-1 1-2 root && steps="$steps cpuset:$picked" ;;
		*) steps="$steps $picked" ;;
		esac
	done
	[ -z "$job" ] || steps="$steps end_job"
	pick stop stop crash_for_good && steps="$steps $picked"
}

# With no daemon there is nothing to wait for but the kernel, which applies a limit a little late.
rest() { if [ -n "$live" ]; then usleep "$1"; else usleep 5000; fi; }
put() { echo "$2" 2>/dev/null >"$cpus/cpufreq/policy$1"; }
get() { read -r "$2" 2>/dev/null <"$cpus/cpufreq/policy$1"; }
configure() {
	if [ "$1" = budget ]; then echo 'max-slowdown = 30'; else printf 'delta = 4\ninterval = 50\n'; fi >/tmp/config
	running=$1
}
# The busy tasks are stopped whenever the daemon has no need of them, which shortens the case.
launch() {
	local line=''
	kill -STOP $free $pinned
	: >/tmp/said
	seekerd --config /tmp/config --no-log >/dev/null 2>>/tmp/said &
	daemon=$! paused=''
	until [ -z "${line##*governing*}" ] && [ -n "$line" ]; do
		kill -0 $daemon || { fail "seekerd did not start" && break; }
		usleep 10000
		read -r line </tmp/said
		[ -z "$line" ] || line=$(cat /tmp/said)
	done
	kill -CONT $free $pinned
}
# ended: waits for the daemon, and keeps what it said.
ended() {
	kill -STOP $free $pinned
	wait $daemon 2>/dev/null
	cat /tmp/said >>daemon.err
}
# Keeps the journal as it is, to show in the end that the sequences had something to undo.
note() { cat /run/seeker/journal 2>/dev/null >>/tmp/journals; }

hotplug() {
	local online
	read -r online <"$cpus/cpu$1/online"
	echo $((1 - online)) >"$cpus/cpu$1/online"
}
replug() { hotplug $1 && hotplug $1; }
pause() {
	[ -n "$live" ] || return 0
	note
	kill -STOP $free $pinned
	if [ -n "$paused" ]; then paused='' && seeker resume; else paused=yes && seeker pause; fi 2>>daemon.err
	kill -CONT $free $pinned
}
reload() {
	[ -n "$live" ] || return 0
	note
	if [ $running = budget ]; then configure classic; else configure budget; fi
	kill -HUP $daemon
}
crash_for_good() {
	[ -n "$live" ] || return 0
	kill -KILL $daemon
	ended
	note
	seeker restore 2>>daemon.err
}
crash() { [ -z "$live" ] || { crash_for_good; launch; }; }
stop() { [ -z "$live" ] || { note; kill $daemon; ended; }; }
cap() { put "$1/scaling_$2" "$3"; rest 200000; }
heat() {
	echo 1400 >/sys/module/lab/parameters/thermal_mhz
	rest 50000
	echo 0 >/sys/module/lab/parameters/thermal_mhz
	rest 20000
}
cpuset() {
	if [ $1 = root ]; then echo $free >$groups/cgroup.procs && return; fi
	echo $1 >$groups/job/cpuset.cpus
	echo $free >$groups/job/cgroup.procs
}
# A job sets a range or one speed, and puts back what it found, as Slurm's --cpu-freq does.
set_up_job() {
	job_on=$1 job_sets=$2
	[ "$driver $2" != "setpolicy speed" ] || job_sets=1400000
	get $1/scaling_max_freq found_limit && get $1/scaling_governor found_governor || job_sets=''
	case $job_sets in
	'') ;;
	speed) [ $found_governor = userspace ] || put $1/scaling_governor userspace; put $1/scaling_setspeed 1700000 ;;
	*) put $1/scaling_governor performance; put $1/scaling_max_freq $job_sets ;;
	esac
}
tear_down_job() {
	case $job_sets in
	'') return ;;
	speed) put $job_on/scaling_governor userspace; put $job_on/scaling_setspeed 1400000 ;;
	*) put $job_on/scaling_max_freq $found_limit ;;
	esac
	put $job_on/scaling_governor $found_governor
}
begin_job() { set_up_job "$@"; rest 200000; }
end_job() { tear_down_job; rest 200000; }
brief_job() { set_up_job $1 1700000; end_job; }

# play: runs $steps from a clean machine, and sets $state to what they leave.
play() {
	local file step line task offline=''
	for file in "$cpus"/cpufreq/policy*; do
		echo $usual >"$file/scaling_governor"
		echo 2200000 >"$file/scaling_max_freq"
		echo 1100000 >"$file/scaling_min_freq"
	done
	read -r line </proc/$free/cpuset
	[ $line = / ] || cpuset root
	taskset -p -c 0-$((width - 1)) $free >/dev/null
	taskset -p -c $pin $pinned >/dev/null
	if [ -n "$live" ]; then
		rm -f /run/seeker/journal
		: >daemon.err
		: >/tmp/journals
		configure $first
		launch
		# The daemon moves no thread until it has known it for 0.4 s.
		usleep 500000
	fi
	rest 0
	for step in $steps; do
		IFS=: && set -- $step && unset IFS
		"$@"
		[ -z "$live" ] || { draw 40 && usleep $((drawn * 1000)); }
	done
	for file in "$cpus"/cpu[1-9]/online; do
		read -r line <"$file"
		[ $line = 1 ] || { echo 1 >"$file" && offline=yes; }
	done
	# Only a CPU that was offline at the end needs this, as the daemon's last words say.
	[ -z "$live" ] || [ -z "$offline" ] || seeker restore 2>>daemon.err
	usleep 10000
	state=
	for file in "$cpus"/cpufreq/policy*/scaling_governor "$cpus"/cpufreq/policy*/scaling_m??_freq; do
		read -r line <"$file" && state="$state $line"
	done
	state="$state $(cd /proc && awk '$1 == "Cpus_allowed_list:" { printf "%s ", $2 }' $free/status $pinned/status $$/status)"
	for task in $free $pinned $$; do kill -0 $task || state="task $task has ended"; done
}

# Hotplug, cpusets and closing counters each wait for RCU.
echo 1 >/sys/kernel/rcu_expedited
echo +cpuset >$groups/cgroup.subtree_control
mkdir $groups/job
spin mem 1000 &
free=$!
spin cpu 1000 &
pinned=$!
sleep 0.2
kill -STOP $free $pinned
equal=0 narrowed=0 lowered=0 saved=0
for round in $(seq $count); do
	compose
	pick classic budget && first=$picked
	pick 0-$((width - 1)) 0-$((width - 1)) 0-$((width - 2)) && pin=$picked
	live='' && play && wanted=$state
	live=yes && play
	if [ "$state" = "$wanted" ]; then
		equal=$((equal + 1))
	else
		printf 'sequence %s, from %s with a pin of %s:%s\n  left  %s\n  wanted%s\n' $round $first $pin "$steps" "$state" "$wanted"
		cat daemon.err
		cp /tmp/journals journals.$round
	fi
	seen=$(awk '/"mask"/ { m = 1 } /"ours":\[1[147]|"governor"/ { l = 1 } /"saved"/ { s = 1 } END { print m + 0, l + 0, s + 0 }' /tmp/journals)
	set -- $seen
	narrowed=$((narrowed + $1)) lowered=$((lowered + $2)) saved=$((saved + $3))
done
same "sequences that ended as they do with no daemon" $equal $count
within "sequences in which the daemon had changed a clock" $lowered $((count / 2)) $count
if [ "$tier" = full ]; then
	within "in which it had narrowed a mask" $narrowed 1 $count
	within "in which a job had saved a value of its" $saved 1 $count
fi
