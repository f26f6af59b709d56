#!/bin/sh
# A worker pod whose slurmd, and so every job, is in the jail: jail-worker.sh slurm|munge.
set -eu

mkdir -p /var/spool/slurmd
if [ "$1" = munge ]; then
	/lab/munged.sh
	exec sagent jail exec /mnt/jail --wait -- slurmd -D
fi
install -m 600 /cluster/slurm.key /etc/slurm/slurm.key
exec sagent jail exec /mnt/jail --wait --auth slurm --jail-bind /etc/slurm/slurm.key -- slurmd -D --conf-server controller
