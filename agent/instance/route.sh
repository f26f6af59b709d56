#!/bin/sh
# Runs on the worker, as the user: CHAIN FROM HOST_PROC shell|command|argv WORD...
# It is sent as one line, so each command ends in a semicolon. Other login shells
# would trip over a backslash or an exclamation mark.
chain=$1; from="${2:+$2, }${SSH_CONNECTION%% *}"; proc=$3; kind=$4; shift 4;

for sagent in /opt/soperator_utils/sagent sagent; do
	if $sagent help enter-host >/dev/null 2>&1; then
		if [ "$kind" = command ]; then set -- "--command=$1"; else set -- -- "$@"; fi;
		exec $sagent enter-host "--from=$from" "--host-proc=$proc" "--session=$PPID" "$@";
	fi;
done;

# sudo is tried first, so that its refusal is not taken for the command's status.
user=$(id -un); sudo=sudo;
if [ "$user" = root ]; then sudo=; fi;
$sudo true || {
	echo "sagent: cannot reach the host: sudo refused" >&2;
	echo "hint: $user needs sudo on the worker; if it asks for a password, pass -t" >&2;
	exit 255;
};
exec $sudo sh -c "$chain" sh "$user entered from $from" $PPID "$kind" "$@";
