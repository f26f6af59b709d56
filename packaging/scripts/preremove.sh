#!/bin/sh
set -eu

# An upgrade runs this too. For a removal dpkg passes "remove", and rpm 0.
case $1 in
remove | 0) ;;
*) exit 0 ;;
esac

# Open SSH sessions outlive the unit.
if [ -d /run/systemd/system ]; then
	systemctl stop sagent.service || true
fi
rm -f /etc/systemd/system/multi-user.target.wants/sagent.service

# dpkg takes /opt with it if no other package has files there, even when it is a link. See postremove.sh.
if [ -L /opt ]; then
	ln -sfn "$(readlink /opt)" /var/lib/sagent-opt
fi

# The package does not own these two, since PostgreSQL may.
case $(readlink /opt/soperator_utils/createuser) in
sagent | /usr/bin/createuser) rm /opt/soperator_utils/createuser ;;
esac
if [ "$(readlink /usr/bin/createuser)" = /opt/soperator_utils/sagent ]; then
	rm /usr/bin/createuser
fi
