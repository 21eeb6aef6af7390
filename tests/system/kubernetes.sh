#!/bin/bash
# The manifest and pod-budget against a real API server on loopback, and a simulated seekerd.
# There is no kubelet, so the test plays its part: it makes the pods, and runs what `exec` asks for.
# shellcheck disable=SC2016 # the stand-in's text must not expand
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
full_only "$@"
shipped=$root/packaging/kubernetes

need etcd-server openssl
tools=${CARGO_TARGET_DIR:-$root/target}/tools/kubernetes
PATH=$PATH:$tools/bin
type kube-apiserver kubectl &>/dev/null ||
	micromamba create -qy -p "$tools" -c conda-forge kubernetes-server kubernetes-client >install.log ||
	{ fail "install kube-apiserver and kubectl, or micromamba to fetch them" && finish; }

store=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port) port=$(free_port)
etcd --data-dir etcd --listen-client-urls "$store" --advertise-client-urls "$store" --listen-peer-urls "$peer" \
	--initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" >etcd.log 2>&1 &
openssl genrsa -out accounts.key 2048 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens
kube-apiserver --etcd-servers "$store" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
	--endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens --authorization-mode RBAC --allow-privileged \
	--service-account-issuer test --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
	--disable-admission-plugins ServiceAccount >api.log 2>&1 &
api=$!
export KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/cache NO_PROXY=127.0.0.1
cat >kubeconfig <<END
{"current-context": "test", "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
 "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:$port", "certificate-authority": "certs/apiserver.crt"}}],
 "users": [{"name": "admin", "user": {"token": "$token"}}]}
END
eventually 120 "the API server starts" kubectl get --raw /readyz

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
# Without its store, the API server would take long to stop.
kill $api && wait $api
finish
