#!/bin/sh
# A worker pod: worker.sh INSTANCE_ID shared|nested. It starts in its host's
# PID namespace. With "nested" it then hides that, as in Soperator's layout.
set -eu

if [ "$2" != run ]; then
	# The GPU driver container's root, whose /proc is the host's.
	driver=/run/nvidia/driver
	mkdir -p $driver
	mount --bind / $driver
	mount --rbind /proc $driver/proc
	mount --rbind /dev $driver/dev
	if [ "$2" = nested ]; then
		exec tini -s -- unshare --pid --fork --mount-proc tini -- "$0" "$1" run
	fi
	exec tini -s -- "$0" "$1" run
fi

install -m 600 /cluster/slurm.key /etc/slurm/slurm.key
install -D -m 600 /shared/etc/worker_key.pub /root/.ssh/authorized_keys
mkdir -p /run/sshd /var/spool/slurmd
/usr/sbin/sshd -h /shared/etc/worker_host_key -E /var/log/sshd.log
exec slurmd -D --conf-server controller --instance-id "$1"
