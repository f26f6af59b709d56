#!/bin/sh
# Starts, reloads or stops slurmctld. Its config and state are on the shared volume, so
# another container can take over.
set -eu

export SLURM_CONF=/shared/slurm/slurm.conf
log=/var/log/slurmctld.log
started='Running as primary|running in background mode'
asked='Reconfigure signal|Processing Reconfiguration Request|Terminate signal'

configure() {
	install -d -o slurm /shared/slurm /shared/slurm/state
	install -o slurm -m 600 /cluster/slurm.key /shared/slurm/slurm.key
	install -m 644 /lab/slurm.conf /shared/slurm/slurm.conf
	# The workers have this machine's CPUs.
	hardware=$(slurmd -C | sed -n '1s/^NodeName=[^ ]* \(.*\) RealMemory.*/\1/p')
	echo "NodeName=worker-[0-1] $hardware Gres=gpu:2" >>/shared/slurm/slurm.conf
	echo 'CgroupPlugin=disabled' >/shared/slurm/cgroup.conf
	# Any character devices make Slurm set CUDA_VISIBLE_DEVICES.
	printf 'Name=gpu File=%s Flags=nvidia_gpu_env\n' /dev/full /dev/zero >/shared/slurm/gres.conf
}

starts() {
	touch $log
	grep -cE "$started" $log || true
}

await_start() {
	while [ "$(starts)" = "$1" ]; do sleep 0.02; done
}

# Asked to reload or stop, slurmctld 24.11 can miss its own wake-up (Slurm commit f650ac686b).
# Any signal wakes it, and it does nothing about SIGCHLD.
keep_awake() {
	seen=
	while sleep 2 && kill -0 "$1"; do
		# With its number, since the next request's line is the same, and a signal can kill a slurmctld that is starting.
		last=$(grep -nE "$started|$asked" $log | tail -n 1)
		if [ "$last" = "$seen" ] && echo "$last" | grep -qE "$asked"; then
			kill -CHLD "$1"
		fi
		seen=$last
	done
}

case $1 in
configure)
	configure
	;;
start)
	shift
	install -d -o slurm /run/slurmctld
	# Further arguments are a wrapper, such as faketime.
	before=$(starts)
	setsid -f setpriv --reuid slurm --regid slurm --init-groups "$@" slurmctld -D </dev/null >>$log 2>&1
	await_start "$before"
	setsid -f "$0" keep-awake "$(cat /run/slurmctld/slurmctld.pid)" </dev/null >/dev/null 2>&1
	;;
keep-awake)
	keep_awake "$2"
	;;
reload)
	before=$(starts)
	pkill -HUP slurmctld
	await_start "$before"
	;;
reconfigure)
	before=$(starts)
	scontrol reconfigure
	await_start "$before"
	;;
stop)
	pkill slurmctld
	while pgrep slurmctld >/dev/null; do sleep 0.02; done
	;;
esac
