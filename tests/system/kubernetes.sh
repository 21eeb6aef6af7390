#!/bin/bash
# The manifest and pod-budget against a real API server on loopback, and a simulated seekerd.
# `kubelet.sh` has a real kubelet. Here the test plays its part: it makes the pods, and runs what `exec` asks for.
# shellcheck disable=SC2016 # the stand-in's text must not expand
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

export SEEKER_RUNTIME_DIR=$work/run
kubectl get -n seeker configmap seeker -o json | jq -r '.data["seekerd.toml"]' >seekerd.toml
seekerd --config seekerd.toml --metrics "$(free_port)" --simulate --realtime --duration 5min >/dev/null 2>seekerd.log &
eventually 20 "seekerd takes the ConfigMap's settings" seeker status

mkdir stand-in
printf '#!/bin/sh\n[ "$1 $3 $4" = "exec seeker seeker-a" ] || exec %s "$@"\nshift 5\nexec "$@"\n' "$(type -P kubectl)" >stand-in/kubectl
chmod +x stand-in/kubectl
# budget POD NODE RESOURCES: makes a pod, and gives it 15%.
budget() {
	kubectl run "$1" --image none --override-type strategic \
		--overrides "{\"spec\": {\"nodeName\": \"$2\", \"containers\": [{\"name\": \"$1\", \"resources\": $3}]}}" >/dev/null
	uid=$(kubectl get pod "$1" -o 'jsonpath={.metadata.uid}')
	PATH=$work/stand-in:$PATH "$shipped/pod-budget" default "$1" 15% 2>&1 | sed "s/$uid/U-U/; s/${uid//-/_}/U_U/"
}
cgroups() { sed -n 's/.*cgroup "\(.*\)" is 15%/\1/p' | xargs; }
same "a best-effort pod" "$(budget easy a '{}' | cgroups)" \
	"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_U.slice /kubepods/besteffort/podU-U"
same "a guaranteed pod" "$(budget firm a '{"limits": {"cpu": "1", "memory": "1Gi"}}' | cgroups)" \
	"/kubepods.slice/kubepods-podU_U.slice /kubepods/podU-U"
same "a pod on a node without seeker" "$(budget far b '{}' | grep -c 'kubectl label node b')" 1
same "the budget is kept as an annotation" "$(kubectl get pod easy -o 'jsonpath={.metadata.annotations.seeker/max-slowdown}')" 15%
stop_api_server
finish
