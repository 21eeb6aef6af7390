# shellcheck shell=sh disable=SC2154,SC2016
# The .deb's life under systemd as process 1: install, govern, kill, hang, upgrade, remove.
# full:
# host: cp "$("$ROOT/tests/system/build-package" deb)" seeker.deb
# host: "$ROOT/tests/lab/graft" root systemctl dpkg dpkg-deb dpkg-split tar /lib/systemd/systemd /lib/systemd/system/{sysinit,basic,multi-user,shutdown}.target /lib/x86_64-linux-gnu/lib{gcc_s.so.1,m.so.6}
# host: mkdir -p root/sbin root/etc/systemd/system && ln -s /lib/systemd/systemd root/sbin/init && ln -s /lib/systemd/system/multi-user.target root/etc/systemd/system/default.target

rm /usr/local/bin/seekerd /usr/local/bin/seeker /usr/local/bin/decodelog /usr/local/bin/synth_bench
PATH=/usr/bin:$PATH
mkdir -p /var/tmp /var/lib/dpkg/updates /var/lib/dpkg/info /etc/systemd/system/seekerd.service.d
: >/var/lib/dpkg/status
# The guest has no journal, and no package database to satisfy dependencies.
printf '[Service]\nStandardError=append:/out/service.err\nWatchdogSec=10\nRestartSec=2\n' \
	>/etc/systemd/system/seekerd.service.d/lab.conf
package() { /usr/bin/dpkg --force-depends,bad-path "$@" >>dpkg.log 2>&1; }
unit() { systemctl show --value -p "$1" seekerd; }
unit_is() { [ "$(unit "$1")" = "$2" ]; }
slowed() { [ "$(truth cpu1.khz)" -lt 2200000 ]; }
# The daemon is frozen at a moment when it has a clock lowered.
frozen_slow() {
	pid=$(unit MainPID)
	kill -STOP "$pid" && sleep 0.1 && slowed && return
	kill -CONT "$pid" && false
}

eventually 10 "systemd boots" systemctl is-active multi-user.target || exit
same "it is process 1" "$(readlink /proc/1/exe)" /lib/systemd/systemd
governor performance
original=$(settings)
package --install /usr/local/bin/seeker.deb
same "the package installs" $? 0
same "installing neither starts nor enables it" "$(unit LoadState) $(unit ActiveState) $(unit UnitFileState)" "loaded inactive disabled"

taskset -c 0 spin cpu 240 &
taskset -c 1 spin mem 240 &
# Polling starts short programs, for which a policy rightly keeps a clock fast.
taskset -p -c 0 $$ >/dev/null
systemctl enable --now seekerd 2>/dev/null
same "the service is ready when systemctl returns" "$?:$(seeker status --json | jq -r .mode)" 0:governing
eventually 10 "it starts the feed, which finds nothing to read" \
	is "inactive 0" sh -c 'systemctl show -p ExecMainExitTimestampMonotonic seeker-feed | grep -qv =0$ &&
		echo $(systemctl is-active seeker-feed) $(systemctl show --value -p ExecMainStatus seeker-feed)'
same "it is confined" "$(grep -E '^(Seccomp|NoNewPrivs):' "/proc/$(unit MainPID)/status" | xargs)" "NoNewPrivs: 1 Seccomp: 2"
sleep 2
truth --reset
# The audit's longest lift lasts 2.8 s, and may come at any time.
sleep 20
snapshot
within "it slows the memory-bound task" "1 - $(last class.mem.run_ns.2200000) / $(last class.mem.run_ns)" 0.6 1
within "and keeps the compute-bound one fast" "$(last class.cpu.cycles) / $(last class.cpu.run_ns) / 2.2" 0.945 1.01
same "it has no problems, and measures energy" "$(seeker status --json | jq -c '[.problems, .measured_joules > 0]')" '[[],true]'
sed -i 's/^max-slowdown = .*/max-slowdown = "7%"/' /etc/seeker/seekerd.toml
systemctl reload seekerd
eventually 10 "a reload takes the new budget" sh -c 'seeker status --json | jq -e ".max_slowdown == 0.07"'
same "the watchdog has been fed" "$(unit NRestarts)" 0

eventually 20 "a clock is lowered" frozen_slow
eventually 30 "the watchdog ends a daemon that hangs" unit_is NRestarts 1
eventually 20 "and it starts again" unit_is SubState running

echo Restart=no >>/etc/systemd/system/seekerd.service.d/lab.conf
systemctl daemon-reload
eventually 20 "a clock is lowered" frozen_slow
kill -KILL "$pid"
eventually 20 "the service fails on SIGKILL" unit_is ActiveState failed
same "and the machine is restored" "$(settings) $(truth cpu1.khz)" "$original 2200000"
decodelog --format jsonl /var/log/seeker/log_0 2>/dev/null | grep -q '"mem"'
same "its log decodes" $? 0

systemctl start seekerd
before=$(unit MainPID)
package --install /usr/local/bin/seeker.deb
same "an upgrade restarts it, with the edited settings" \
	"$(unit ActiveState) $(unit MainPID | grep -cx "$before") $(seeker status --json | jq .max_slowdown)" "active 0 0.07"
eventually 20 "a clock is lowered" slowed
package --purge seeker
same "removing it restores the machine" "$?:$(settings):$(pidof seekerd)" "0:$original:"
same "and leaves nothing" "$(find /etc /usr/bin /usr/share /var/log /lib -name '*seeker*' ! -name '*.service.d' 2>/dev/null)" ""
[ "$failures" = 0 ] || cat service.err dpkg.log
