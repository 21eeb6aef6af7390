# shellcheck shell=sh disable=SC2154,SC2016,SC3043
# Every option works under the shipped unit, with systemd as process 1.
# full: --param uncore_mhz=800,2400 --param meter_ms=1000 --param platform_mw=3000 --autoload cpufreq_userspace
# host: "$ROOT/tests/lab/graft" root systemctl /lib/systemd/systemd /lib/systemd/system/{sysinit,basic,multi-user,shutdown}.target
# host: mkdir -p root/sbin root/etc/systemd/system && ln -s /lib/systemd/systemd root/sbin/init && ln -s /lib/systemd/system/multi-user.target root/etc/systemd/system/default.target
# host: cp "$ROOT"/packaging/{seekerd,seeker-feed}.service root/lib/systemd/system

limit=/sys/class/powercap/intel-rapl:0/constraint_0_power_limit_uw
uncore=$cpus/intel_uncore_frequency/package_00_die_00/max_freq_khz
rate=sys/kernel/perf_event_max_sample_rate
mkdir -p /usr/bin /var/tmp /srv/logs /etc/seeker /etc/systemd/system/seekerd.service.d /other-proc
ln /usr/local/bin/seekerd /usr/local/bin/seeker /usr/bin
PATH=/usr/bin:$PATH
# The guest has no journal.
printf '[Service]\nStandardOutput=append:/out/service.out\nStandardError=append:/out/service.err\nRestart=no\n' \
	>/etc/systemd/system/seekerd.service.d/lab.conf
machine() { echo "$(settings) $(cat $limit "$uncore" /proc/$rate | xargs)"; }
status() { seeker status --json | jq -c "$1"; }
unit_is() { [ "$(systemctl show --value -p ActiveState seekerd)" = "$1" ]; }
# serve SETTING...
serve() {
	printf '%s\n' "$@" | tee -a tried >/etc/seeker/seekerd.toml
	systemctl reset-failed seekerd 2>/dev/null
	systemctl restart seekerd 2>/dev/null
}
kill_service() {
	kill -KILL "$(systemctl show --value -p MainPID seekerd)"
	eventually 20 "the service is killed" unit_is failed
}

eventually 10 "systemd boots" systemctl is-active multi-user.target || exit
governor performance
before=$(machine)
taskset -c 1 spin cpu 1000 &
taskset -p -c 0 $$ >/dev/null

serve 'max-slowdown = 30' 'uncore = true' 'power-cap = 100' 'power-backstop = true' 'cap-covers = "machine"' \
	'quantum = 20' 'no-hints = true' 'wait-libraries = ["libqthread"]' 'metrics = 847' 'cgroup-metrics = true' \
	'log-flush = 100' 'log-file-size = "1M"' 'log-total-size = "8M"' '[budgets.cgroup]' '"/" = "30%"'
sleep 7
same "a budget with every addition has no problem" "$(status '[.mode, .node.meter, .problems[]]')" '["governing","ACPI"]'
within "the backstop is set, in watts" "$(cat $limit) / 1e6" 90 106
within "the uncore is lowered" "$(status '.uncores[0].mean_khz')" 800000 2300000
same "metrics are served on a low port" "$(wget -qO- http://127.0.0.1:847/metrics | grep -cm1 '^seeker_cgroup')" 1
# Like the kernel's own change, a write through another procfs is not heard.
mount -t proc proc /other-proc
echo 50000 >/other-proc/$rate
sleep 2
kill_service
same "all is restored after a kill" "$(machine)" "$before"

serve 'max-latency = 5' 'platform-watts = 20' 'no-audit = true' 'cpus = "1"' 'no-log = true'
same "a latency budget governs" "$(status '[.max_latency, .problems[]]')" '[0.05]'
echo 40000 >/proc/$rate
systemctl stop seekerd
same "the administrator's limit on sampling stands" "$(cat /proc/$rate)" 40000
echo "${before##* }" >/proc/$rate

serve 'delta = 4' 'interval = 125' 'scheduler = "select"' 'mutator = "static"' 'states = 5' 'allowed-states = [0, 1, 4]' \
	'base-state = 1' 'init-layout = [1]' 'allowed-cpus = 1'
runs_at 0 1400000 "the classic policy loads its governor, and sets a speed"
taskset -p -c 0-1 $! >/dev/null
eventually 10 "and moves a task" is 0 mask $!
kill_service
same "that is restored too" "$(machine) $(mask $!)" "$before 0-1"

serve 'observe = true' 'max-slowdown = 5'
same "it observes" "$(status '[.mode, .problems[]]')" '["observing"]'
serve 'simulate = "server"' 'preset = "skylake"' 'realtime = true' 'duration = "2s"' 'json = true' 'max-slowdown = 5' 'no-log = true'
eventually 20 "it simulates" grep -q '"simulated": true' service.out

for folder in /srv/logs /tmp/logs; do
	: >service.err
	serve 'max-slowdown = 5' "log = \"$folder/log_\""
	same "a log in $folder is refused with its cure" "$? $(grep -c ReadWritePaths service.err)" "1 1"
done
echo ReadWritePaths=/srv/logs >>/etc/systemd/system/seekerd.service.d/lab.conf
systemctl daemon-reload
serve 'max-slowdown = 5' 'log = "/srv/logs/log_"' 'runtime-dir = "/run/seeker/other"'
same "which works" "$? $(ls /srv/logs)" "0 log_0"
export SEEKER_RUNTIME_DIR=/run/seeker/other
same "a runtime folder that the unit would not restore from is a problem" "$(status .problems | grep -c 'would not restore')" 1
systemctl stop seekerd

same "options that were not tried" "$(seekerd -h | sed -n 's/^  *\(-., \)\{0,1\}--\([a-z-]*\).*/\2/p' |
	grep -vxF "$(sed -n 's/ = .*//p' tried)" | xargs)" "help version config check"
[ "$failures" = 0 ] || cat service.err
