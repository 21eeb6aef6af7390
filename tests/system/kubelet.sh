#!/bin/bash
# The image and the manifest under a real kubelet and containerd, in a network of their own.
# There is no scheduler or controller, so the test makes the pods. The machine may have no clocks to
# govern, so seekerd observes.
# shellcheck disable=SC2317 # `eventually` calls the functions
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
# shellcheck source=tests/system/api-server
. "$root/tests/system/api-server"
[[ ${2-} == --inside ]] || {
	# A second kubelet would take another's pods for strays, and end them.
	[[ -z $(find /sys/fs/cgroup -maxdepth 2 -name 'kubepods*') ]] || { fail "run this where no kubelet has cgroups" && finish; }
	need containerd runc buildah
	image=$("$root/tests/system/build-package" image) || { fail "the image's programs are built" && finish; }
	unshare --net --mount "$root/tests/system/kubelet.sh" --full --inside "$image"
	exit
}
ip link set lo up
# The kubelet sets these for the whole machine, and writes to these folders, so it gets copies.
for file in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
	cp "/proc/sys/$file" "${file##*/}" && mount --bind "${file##*/}" "/proc/sys/$file"
done
for folder in /run /var/log /var/lib; do mount -t tmpfs none $folder; done
mount --make-rshared /

build() {
	buildah --storage-driver vfs bud -q -t "$1" "$2" >/dev/null &&
		buildah --storage-driver vfs push -q "$1" "oci-archive:$work/image.tar:$1" &&
		ctr -n k8s.io images import --snapshotter native image.tar >/dev/null
}
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "native"
[plugins."io.containerd.internal.v1.opt"]
path = "$work/opt"
END
containerd --config containerd.toml >containerd.log 2>&1 &
eventually 30 "containerd starts" ctr version
mkdir pause
echo 'int pause(void); int main(int argc, char **argv) { for (;;) if (argc == 1) pause(); }' | cc -static -xc -o pause/pause -
printf 'FROM scratch\nCOPY pause /\nENTRYPOINT ["/pause"]\n' >pause/Dockerfile
build localhost/pause:1 pause && build localhost/seeker:0.2.0 "$3"
same "the image is built and imported" $? 0

start_api_server
cat >kubelet.yaml <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "address": "127.0.0.1",
 "cgroupDriver": "cgroupfs", "failSwapOn": false, "failCgroupV1": false, "makeIPTablesUtilChains": false,
 "evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100}
END
kubelet --config kubelet.yaml --kubeconfig kubeconfig --hostname-override a >kubelet.log 2>&1 &
kubelet=$!
eventually 60 "the kubelet registers" kubectl get node a

kubectl apply -f "$root/packaging/kubernetes/seeker.yaml" >/dev/null
kubectl create -n seeker configmap kube-root-ca.crt --from-file ca.crt=certs/apiserver.crt >/dev/null
start_seeker() {
	kubectl get -n seeker daemonset seeker -o json | jq --arg port "$port" '
		.spec.template | {apiVersion: "v1", kind: "Pod"} + . | .metadata.name = "seeker-a"
		| .spec |= (del(.nodeSelector) | .nodeName = "a" | .hostNetwork = true | .dnsPolicy = "Default"
			| .containers[0].args += ["--observe", "--metrics", "127.0.0.1:9847"]
			| .containers[0] |= ((.readinessProbe, .livenessProbe).httpGet.host = "127.0.0.1")
			| .containers[1].env += [{name: "KUBERNETES_SERVICE_HOST", value: "127.0.0.1"}, {name: "KUBERNETES_SERVICE_PORT", value: $port}])' |
		kubectl create -n seeker -f - >/dev/null
	kubectl wait -n seeker --for condition=Ready --timeout 90s pod/seeker-a >/dev/null
	same "the seeker pod is ready" $? 0
}
start_seeker
kubectl run busy --image localhost/pause:1 --annotations seeker/max-slowdown=15% \
	--overrides '{"spec": {"nodeName": "a", "hostNetwork": true, "dnsPolicy": "Default"}}' -- spin >/dev/null

# has BUDGET LATENCY: whether the busy pod's task has that budget.
has() { seeker status --json | jq -e ".tasks[] | select(.name == \"pause\") | .budget == $1 and .latency == $2"; }
eventually 60 "a pod's annotation sets its budget" has 0.15 false
kubectl delete -n seeker pod seeker-a --grace-period 1 >/dev/null
start_seeker
eventually 30 "and outlasts a restart" has 0.15 false
kubectl annotate pod busy seeker/max-latency=2% >/dev/null
eventually 30 "a new annotation is followed" has 0.02 true
kubectl annotate pod busy seeker/max-latency- seeker/max-slowdown- >/dev/null
eventually 30 "with none, the pod has its class's latency budget" has 0.2 true

((failures == 0)) || cp -r /var/log/pods .
kubectl delete pods --all --all-namespaces --grace-period 1 >/dev/null
kill $kubelet && wait $kubelet
ctr -n k8s.io tasks list -q | xargs -r ctr -n k8s.io tasks delete --force &>/dev/null
find /sys/fs/cgroup -depth -type d -path '*/kubepods*' -delete 2>/dev/null
stop_api_server
finish
