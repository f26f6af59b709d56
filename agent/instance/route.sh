#!/bin/sh
# Runs on the worker, as the user: CHAIN MARK FROM HOST_PROC shell|command|argv WORD...
# It is sent as one line within single quotes, so each command ends in a semicolon. Other
# login shells would trip over a single quote, two backslashes or an exclamation mark.
chain=$1; printf %b "$2"; shift 2;
backslash=$(printf "\134");
case "$*" in *"$backslash"*)
	for word do
		# The x keeps a newline at the end.
		case $word in *"$backslash"*) word=$(printf %bx "$word"); word=${word%x};; esac;
		shift; set -- "$@" "$word";
	done;;
esac;
from="${1:+$1, }${SSH_CONNECTION%% *}"; proc=$2; kind=$3; shift 3;
sudo=sudo; if [ "$USER" = root ]; then sudo=; fi;

# Each way is tried first, so that a refusal is not taken for the command's status.
sagent=/opt/soperator_utils/sagent;
if [ -x $sagent ] || sagent=$(command -v sagent); then
	said=$($sudo "$sagent" enter-host --check "--host-proc=$proc" 2>&1 </dev/null);
	# Any other status is from sudo, or from a sagent without this command.
	case $? in
		0) if [ "$kind" = command ]; then set -- "--command=$1"; else set -- -- "$@"; fi;
			exec $sudo "$sagent" enter-host "--from=$from" "--host-proc=$proc" "--session=$PPID" "$@";;
		255) echo "$said" >&2; exit 255;;
	esac;
fi;

# By way of chroot, which is the program that a sudoers for this chain names.
said=$(LC_ALL=C $sudo chroot / true 2>&1 </dev/null) || {
	echo "$said" >&2;
	case $said in
		*"must have a tty"*) why="sudoers has requiretty"; fix="turn requiretty off for $USER on the worker, or with one node pass -t";;
		*) why="sudo refused"; fix="$USER needs sudo on the worker; if it asks for a password, pass -t";;
	esac;
	echo "sagent: cannot reach the host: $why" >&2; echo "hint: $fix" >&2;
	exit 255;
};
exec $sudo chroot / sh -c "$chain" sh "$USER entered from $from" $PPID /proc/$$/fd/1 "$kind" "$@";
