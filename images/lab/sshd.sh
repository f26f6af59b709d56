#!/bin/sh
# A worker that runs only sshd. Arguments are sshd's.
set -eu

mkdir -p /run/sshd
exec tini -s -- /usr/sbin/sshd -D -h /shared/etc/worker_host_key -E /var/log/sshd.log "$@"
