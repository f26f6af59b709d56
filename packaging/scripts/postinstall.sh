#!/bin/sh
# Starts and restarts nothing: a worker needs no daemon, and on a login node
# Slurm's commands would fail while sackd is down.
set -eu

/opt/soperator_utils/sagent install --packaged

if [ "${1-}" != triggered ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	if systemctl --quiet is-active sagent.service; then
		echo "sagent: the daemon still runs the old version; when it suits you: systemctl restart sagent"
	fi
fi
