#!/bin/sh
# node-start.sh ADDRESS [QEMU FLAGS]: boots an emulated machine that has this address on the lab's network.
set -eu
cd /vm
address=$1
shift

own=$(ip -4 -brief address show eth0 | awk '{ print $3 }')
ip link add bridge type bridge
ip tuntap add tap mode tap
ip address flush eth0
for link in eth0 tap; do ip link set $link master bridge up; done
ip link set bridge address "$(cat /sys/class/net/eth0/address)" up
ip address add "$own" dev bridge

cp /etc/resolv.conf root/etc/
echo "$address/${own#*/}" >root/etc/address
/lab/vm-disk.sh /lab/node-init.sh 8G "$address" 22

# With a thread for each of several CPUs, an idle one now and then loses its timer.
exec qemu-system-x86_64 -accel tcg,tb-size=1024 -machine q35 -cpu Nehalem -smp 1 -m 4G \
	-nodefaults -display none -serial stdio -no-reboot -kernel vmlinuz -initrd initrd \
	-append 'console=ttyS0 quiet panic=-1 mitigations=off norandmaps init_on_alloc=0 nowatchdog apparmor=0' \
	-drive file=disk,format=raw,if=none,id=disk,cache=unsafe -device virtio-blk-pci,drive=disk \
	-netdev tap,id=net,ifname=tap,script=no,downscript=no -device virtio-net-pci,netdev=net,romfile= "$@"
