#!/bin/bash
# kube-start.sh ADDRESS: runs a control plane here, and boots its one node at that address.
# The programs are in /kubernetes, and the unpacked images in /vm/root/images.
set -eu
mkdir -p /etc/kubernetes /root/.kube /vm/root/etc/kubernetes
cd /etc/kubernetes
own=$(hostname -i)

token=$(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' ')
echo "$token,admin,admin,system:masters" >tokens
ssh-keygen -q -t ecdsa -m PEM -N '' -f signing.pem
tee /vm/root/etc/kubernetes/kubeconfig >/root/.kube/config <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
clusters: [{name: lab, cluster: {server: "https://$own:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: $token}}]
END

start() { "$@" &>"/var/log/$1.log" & }
controlPlane() {
	# The node's network is set up first, since that moves this container's address.
	until ip -4 address show bridge 2>/dev/null | grep -q inet; do sleep 0.1; done
	start etcd --data-dir store --unsafe-no-fsync
	start kube-apiserver --etcd-servers http://localhost:2379 --cert-dir . --token-auth-file tokens --advertise-address "$own" \
		--service-account-issuer lab --service-account-key-file signing.pem --service-account-signing-key-file signing.pem \
		--service-cluster-ip-range 10.96.0.0/24 --authorization-mode RBAC --allow-privileged --kubelet-preferred-address-types InternalIP
	until kubectl get --raw /readyz &>/dev/null; do sleep 1; done
	local flags=(--kubeconfig /root/.kube/config --leader-elect=false --secure-port 0)
	# An emulated node can be late with its heartbeat.
	start kube-controller-manager "${flags[@]}" --service-account-private-key-file signing.pem --node-monitor-grace-period 10m
	start kube-scheduler "${flags[@]}"
}
controlPlane &

cp /kubernetes/{kubelet,kube-proxy} /vm/root/usr/bin/
install -D /usr/bin/busybox /vm/root/images/pause/sleep
# Filling a jail takes minutes under emulation.
if [ -d /vm/root/images/jail ]; then
	mkdir -p /vm/root/srv/jail
	/cluster/sagent jail populate --from /vm/root/images/jail --to /vm/root/srv/jail --no-flush
fi
exec /lab/node-start.sh "$1"
