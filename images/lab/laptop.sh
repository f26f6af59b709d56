#!/bin/sh
# The user's machine. It is the first to start, so it also fills the shared
# volume and serves the lab's names. It has no upstream: nothing leaves the lab.
set -eu

mkdir -p /shared/etc /shared/home /shared/state
cp -p /etc/passwd /etc/group /etc/shadow /etc/gshadow /shared/etc/
ssh-keygen -q -t ed25519 -N '' -C '' -f /shared/etc/worker_host_key
echo "worker-* $(cat /shared/etc/worker_host_key.pub)" >/shared/etc/ssh_known_hosts
ssh-keygen -q -t ed25519 -N '' -C admin -f /shared/etc/worker_key

mkdir -p /root/.ssh
ssh-keygen -q -t ed25519 -N '' -C user@laptop -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /shared/laptop.pub
printf 'StrictHostKeyChecking accept-new\nLogLevel error\nBatchMode yes\nConnectTimeout 10\n' >/root/.ssh/config

exec dnsmasq --keep-in-foreground --user=root --no-resolv --no-hosts --local=/#/ --addn-hosts=/cluster/hosts
