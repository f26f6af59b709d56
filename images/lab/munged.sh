#!/bin/sh
# Starts munged with the cluster's key. Its socket is in the given directory, by default the usual one.
set -eu

dir=${1:-/run/munge}
install -d -m 755 "$dir"
install -m 600 /cluster/slurm.key /root/munge.key
munged --force --key-file /root/munge.key --socket "$dir/munge.socket.2" --pid-file /run/munged.pid --log-file /var/log/munged.log --seed-file /root/munged.seed
