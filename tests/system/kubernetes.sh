#!/bin/bash
# The manifest, `seeker pods` and pod-budget against a real API server on loopback, and a simulated seekerd.
# `kubelet.sh` has a real kubelet. Here the test plays its part: it makes the pods, and folders for their cgroups.
# shellcheck disable=SC2317,SC2016 # `eventually` calls the functions; the inner shell has variables of its own
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
shipped=$root/packaging/kubernetes

# shellcheck source=tests/system/api-server
. "$root/tests/system/api-server"
start_api_server

kubectl apply --validate=strict --warnings-as-errors -f "$shipped/seeker.yaml"
same "the manifest is accepted" $? 0
kubectl get -n seeker daemonset seeker -o json |
	jq '.spec.template | {apiVersion: "v1", kind: "Pod"} + . | .metadata.name = "seeker-a" | .spec.nodeName = "a"' |
	kubectl create -n seeker -f -
same "and so is its pod" $? 0
same "the site's container joins it" "$(kubectl patch -n seeker daemonset seeker --patch-file "$shipped/site.yaml" \
	--dry-run=server -o jsonpath='{.spec.template.spec.containers[*].name}')" "seekerd pods site"

export SEEKER_RUNTIME_DIR=$work/run
kubectl get -n seeker configmap seeker -o json | jq -r '.data["seekerd.toml"]' >seekerd.toml
seekerd --config seekerd.toml --metrics "$(free_port)" --simulate --realtime --duration 5min >/dev/null 2>seekerd.log &
eventually 20 "seekerd takes the ConfigMap's settings" seeker status

mkdir cgroups credentials
cp certs/apiserver.crt credentials/ca.crt
kubectl create token -n seeker seeker >credentials/token
KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=$port unshare --mount sh -c \
	'mount --bind cgroups /sys/fs/cgroup && exec seeker pods --node a --credentials credentials' 2>pods.log &

# run POD NODE OPTION...
run() {
	kubectl run "$1" --image none --overrides "{\"spec\": {\"nodeName\": \"$2\"}}" "${@:3}" >/dev/null
	kubectl patch pod "$1" --subresource status -p '{"status": {"phase": "Running"}}' >/dev/null
	uid=$(kubectl get pod "$1" -o 'jsonpath={.metadata.uid}')
}
has() { [[ $(seeker budget | awk -v cgroup="$1" '$2 == cgroup { print $3 }') == "$2" ]]; }
problems() { seeker status --json | jq -e ".problems | join(\" \") | $1"; }

run easy a
cgroup=/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod${uid//-/_}.slice
"$shipped/pod-budget" default easy 15%
eventually 20 "a pod with no cgroup is a problem" problems 'contains("pod default/easy")'
same "which the doctor names" "$(seeker doctor | grep -c 'pod default/easy')" 1
mkdir -p "cgroups$cgroup"
eventually 20 "under another cgroupRoot it has its budget" has "$cgroup" 15%
eventually 20 "and the problem ends" problems '. == ""'
"$shipped/pod-budget" default easy --clear
eventually 20 "until that is cleared" has "$cgroup" ""

mkdir -p cgroups/kubepods/besteffort/pod9f3c
run static a --annotations kubernetes.io/config.hash=9f3c --annotations seeker/max-slowdown=0%
eventually 20 "a static pod has its budget" has /kubepods/besteffort/pod9f3c 0%
run far b
same "a pod on a node without seeker" "$("$shipped/pod-budget" default far 15% 2>&1 | grep -c 'kubectl label node b')" 1
same "a budget that is none" "$("$shipped/pod-budget" default easy 5ms 2>&1 | grep -c 'such as')" 1
kubectl delete clusterrolebinding seeker >/dev/null
eventually 20 "a role that is taken away is a problem" problems 'contains("not being followed")'
stop_api_server
finish
