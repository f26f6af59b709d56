#!/bin/bash
# On the emulated node, `kube-node.sh start` runs containerd, the kubelet and kube-proxy,
# and `kube-node.sh import DIR NAME` makes an image of the files in /images/DIR.
set -eu
export PATH=/usr/sbin:/usr/bin
ctr=(ctr --namespace k8s.io)

# Unpacking an image takes minutes under emulation. So containerd gets one with
# an almost empty layer, and the files are then moved into that layer's snapshot.
import() {
	cd "$(mktemp -d)"
	local config='{"Entrypoint": ["/sleep", "inf"]}'
	[ "$1" = pause ] || config=$(<"/lab/$1.json")
	touch ".image-$1"
	tar -cf layer.tar ".image-$1"
	echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"config\": $config,
		\"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"sha256:$(sha256sum <layer.tar | cut -c-64)\"]}}" >config.json
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$2\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
	tar -c manifest.json config.json layer.tar | "${ctr[@]}" images import - >/dev/null
	local marker=(/var/lib/containerd/*.overlayfs/snapshots/*/fs/".image-$1")
	rm "${marker[0]}"
	mv "/images/$1"/* "${marker[0]%/*}"
}

run() { setsid -f "$@" &>"/var/log/$1.log" </dev/null; }

start() {
	modprobe -a overlay br_netfilter veth nf_conntrack nf_tables nft_nat nft_chain_nat nft_masq nfsv4
	echo 1 >/proc/sys/net/ipv4/ip_forward
	mkdir -p /etc/containerd /etc/cni/net.d
	cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:lab"
cni.bin_dir = "/usr/lib/cni"
END
	cat >/etc/cni/net.d/lab.conflist <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
	cat >/etc/kubernetes/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$(awk '$1 == "nameserver" { print $2 }' /etc/resolv.conf)]
clusterDomain: cluster.local
# These spare the one emulated CPU, and the tests' time.
localStorageCapacityIsolation: false
syncFrequency: 15s
END
	run containerd
	until [ -S /run/containerd/containerd.sock ]; do sleep 0.5; done
	import pause localhost/pause:lab
	local address
	address=$(</etc/address)
	run kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubeconfig --node-ip "${address%/*}" --housekeeping-interval 1m
	run kube-proxy --kubeconfig /etc/kubernetes/kubeconfig --proxy-mode nftables --cluster-cidr 10.244.0.0/24
}

"$@"
