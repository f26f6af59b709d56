#!/bin/sh
set -eu

# dpkg may have removed /opt, or the link that preremove.sh noted.
if [ ! -e /opt ] && [ ! -L /opt ]; then
	if [ -L /var/lib/sagent-opt ]; then
		mv /var/lib/sagent-opt /opt
	else
		mkdir -m 755 /opt
	fi
fi
rm -f /var/lib/sagent-opt

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
