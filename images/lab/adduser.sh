#!/bin/bash
# adduser.sh NAME KEY_FILE [FLAG...]: what createuser does, with the usual tools. The flags are adduser's.
set -eu

name=$1 key=$2
shift 2
adduser --quiet --disabled-password --comment '' "$@" "$name" >/dev/null 2>&1
usermod --append --groups sudo,docker "$name"
IFS=: read -r _ _ uid gid _ home _ < <(getent passwd "$name")
mkdir -m 700 "$home/.ssh"
ssh-keygen -q -t ecdsa -N '' -C "$name@soperator-internal" -f "$home/.ssh/id_ecdsa"
umask 077
cat "$key" "$home/.ssh/id_ecdsa.pub" >"$home/.ssh/authorized_keys"
chown -R "$uid:$gid" "$home/.ssh"
