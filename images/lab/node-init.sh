#!/bin/bash
# What the emulated node runs at boot: the kernel's NFS server, and sshd.
set -eu
export PATH=/usr/sbin:/usr/bin

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 -o nsdelegate cgroup /sys/fs/cgroup
mount -t devtmpfs dev /dev
mount -t tmpfs -o mode=755 run /run
ln -s /proc/self/fd /dev/fd
mkdir -p /dev/pts /dev/shm /run/sshd /run/rpc_pipefs
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount --make-rshared /
hostname worker-1
echo '127.0.0.1 localhost' >/etc/hosts
ip link set lo up
ip link set eth0 up
ip address add "$(</etc/address)" dev eth0
# Services need a default route to be reached, and this one leads nowhere.
ip route add default dev eth0

modprobe nfsd
mount -t nfsd nfsd /proc/fs/nfsd
mount -t rpc_pipefs pipes /run/rpc_pipefs
touch /var/lib/nfs/etab
nfsdcld
rpc.mountd --no-nfs-version 2 --no-nfs-version 3
rpc.nfsd --no-nfs-version 3 --grace-time 10 32
exec /usr/sbin/sshd -D -o UsePAM=no
