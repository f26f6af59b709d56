#!/bin/bash
# Becomes the given command, with its output on a pipe whose reader can be stopped.
set -eu

exec > >(
	echo $BASHPID >/var/log/reader.pid
	exec grep --line-buffered -vE 'filler|CAP_' > >(exec tee /var/log/daemon.log)
) 2>&1
exec "$@"
