#!/bin/bash
# Runs `sagent daemon ARG...` on the emulated machine as a kubelet would: as PID 1
# of a container with a cgroup of its own, protected as a Guaranteed pod is. It
# has a jail, and takes SSH on port 2200.
set -eu

if [ $$ = 1 ]; then
	umount /sys/fs/cgroup
	mount -t cgroup2 cgroup /sys/fs/cgroup
	mount -t tmpfs run /run
	mount --bind /pod/etc /etc
	mount --bind /usr /pod/jail/usr
	mount --bind /opt /pod/jail/opt
	exec sagent daemon --controller vm --slurm-user root --jail /pod/jail --sshd-arg=-p2200 "$@"
fi

# sackd needs slurmd's port.
pkill -x slurmd
while pgrep -x slurmd; do sleep 0.2; done
rm -r /home/alice
mkdir -p /pod/jail/{usr,opt}
cp -a /etc /pod/
cp -a /etc /bin /sbin /lib /lib64 /pod/jail/
touch /pod/jail/etc/soperator-jail-populated

cd /sys/fs/cgroup
echo +pids >cgroup.subtree_control
mkdir pod
echo 512M >pod/memory.max
echo 1 >pod/memory.oom.group
echo 1000 >pod/pids.max
echo -997 >/proc/self/oom_score_adj
cd /
# shellcheck disable=SC2016 # the inner shell expands it
exec unshare --pid --fork --mount-proc sh -c 'echo 0 >/sys/fs/cgroup/pod/cgroup.procs && exec unshare --cgroup "$@"' sh "$0" "$@"
