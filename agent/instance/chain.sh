#!/bin/sh
# Soperator's way in, for a worker without sagent. It runs as root:
# RECORD SESSION_PID OUTPUT shell|command|argv WORD... It keeps to the rules of route.sh.
record=$1; session=$2; output=$3; kind=$4; shift 4;
root=/run/nvidia/driver; ns=/proc/1/ns;
fail() { echo "sagent: cannot reach the host: $1" >&2; echo "hint: $2" >&2; exit 255; };
shared() { [ "$(readlink "$root$ns/$1")" = "$(readlink "/proc/self/ns/$1")" ]; };
# By file, since from util-linux 2.41 `nsenter -t 1` takes the pod's own PID 1.
enter() { chroot $root nsenter --mount=$ns/mnt --uts=$ns/uts --ipc=$ns/ipc --net=$ns/net "$@"; };

[ -d $root/proc/1 ] || fail "the worker has no sagent, and $root is not mounted there" "install sagent on the worker, and set hostPID: true on its pod";
enter true </dev/null || fail "its namespaces cannot be entered" "the pod needs SYS_ADMIN and the user namespace of the host (hostUsers: true; in Soperator, enableHostUserNamespace)";
if [ "$(readlink $root$ns/pid)" = "pid:[4026531836]" ]; then :;
elif shared mnt || { shared net && shared ipc; } || [ -z "$(readlink $root/proc/self)" ]; then
	fail "$root/proc shows only the processes of a pod" "set hostPID: true on the pod of the GPU driver";
fi;

shell=$(enter sh -c "command -v bash || command -v sh" </dev/null);
enter logger -t sagent -p authpriv.notice -- "$record through $(uname -n): ${*:-a login shell}" </dev/null >/dev/null 2>&1;
case $kind in
	shell) set -- "$shell" -l;;
	command) set -- "$shell" -c -- "$1";;
esac;

if [ -t 0 ]; then
	if [ "$kind" = shell ] && [ -d $root/proc/1/root/run/systemd/system ]; then
		set -- systemd-run --quiet --pty --wait --collect --send-sighup "$@";
	fi;
	enter "$@"; exit;
fi;
# Without a terminal nothing says that the connection is gone. sshd has made
# this session for this command alone. A shared connection outlives its client,
# and then sshd only closes its end of the output.
(
	trap "" TERM;
	reader=; pipe=$(readlink "$output");
	for open in "/proc/$session/fd/"*; do
		if [ -p "$open" ] && [ "$(readlink "$open")" = "$pipe" ]; then reader=$open; fi;
	done;
	while kill -0 "$session" && kill -0 $$; do
		# Until this side lets go of the pipe, sshd has no other reason to.
		[ -z "$reader" ] || [ "$(readlink "$reader")" = "$pipe" ] || { [ "$(readlink "$output")" = "$pipe" ] && break; };
		sleep 1;
	done;
	kill -0 $$ && { kill -TERM 0; pkill -TERM -s 0; sleep 5; pkill -KILL -s 0; kill -KILL 0; };
) >/dev/null 2>&1 &
enter "$@";
