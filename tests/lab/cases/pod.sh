# shellcheck shell=sh disable=SC2154,SC2016,SC3043
# The daemon with the shipped pod's namespaces, mounts and settings, beside a rival on the node.
# full:
# host: sed -n '/seekerd.toml: |/,/^---/s/^    //p' "$ROOT/packaging/kubernetes/seeker.yaml" >pod.toml
# host: sed -n '/- name: seekerd/,/- name: pods/s|.*mountPath: \(/sys/.*\)|\1|p' "$ROOT/packaging/kubernetes/seeker.yaml" >mounts
# host: "$ROOT/tests/lab/graft" root unshare

cap=$cpus/cpufreq/policy1/scaling_max_freq
class=/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice
pod=$class/kubelet-kubepods-besteffort-pod1.slice
status() { seeker status --json | jq -c "$1"; }
# start_pod NAMESPACES MOUNT...: as a container runtime does for a privileged pod with hostPID.
start_pod() {
	: >daemon.err
	# shellcheck disable=SC2086 # one word per option
	/usr/bin/unshare $1 --mount --net --ipc --uts sh -ec '
		mount --rbind /sys /node/sys
		mount -t proc proc /proc
		mount -t sysfs sysfs /sys
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		for path; do mount --bind "/node$path" "$path"; done
		exec seekerd --config /usr/local/bin/pod.toml' sh $2 >daemon.out 2>>daemon.err &
	daemon=$!
	eventually 10 "the pod starts" grep -q governing daemon.err || cat daemon.err
}

mkdir -p /node/sys "/sys/fs/cgroup$pod"
governor performance
before=$(settings)
sh -c "echo \$\$ >/sys/fs/cgroup$pod/cgroup.procs && exec taskset -c 1 spin mem 1000" &
task=$!
taskset -p -c 0 $$ >/dev/null

start_pod "" "$(cat /usr/local/bin/mounts)"
eventually 10 "a pod under another cgroupRoot has its class's budget" is '[0.2,true]' status ".tasks[] | select(.tid == $task) | [.budget, .latency]"
same "there is no problem" "$(status .problems)" '[]'
seeker budget --cgroup "$pod" 15% >/dev/null
runs_at 1 1100000 "with a budget of its own, it is slowed"
# No reading of the file could show this one.
until read -r ceiling <"$cap" && [ "$ceiling" = 1100000 ]; do sleep 0.05; done
echo 1100000 >"$cap"
hears "another program wrote"
sleep 8
stop
same "the node's cap stands" "$(cat "$cap")" 1100000
echo 2200000 >"$cap" && sleep 0.2 && seeker restore 2>/dev/null

start_pod "" "$(cat /usr/local/bin/mounts)"
runs_at 1 1100000 "the next pod has the same budgets"
kill -KILL "$daemon"
wait "$daemon" 2>/dev/null
start_pod "" "$(cat /usr/local/bin/mounts)"
stop
same "and the one after a kill restores the node" "$(settings)" "$before"

start_pod --cgroup ""
same "a container's own /sys and cgroup paths are problems" \
	"$(status '[.problems[] | match("a /sys of its own|its own cgroup paths").string] | sort')" '["a /sys of its own","its own cgroup paths"]'
stop
