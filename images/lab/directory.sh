#!/bin/sh
# Starts an LDAP server with the user dora and the group dirgroup, and an sssd that asks it.
set -eu

dir=/tmp/ldap
mkdir -p $dir/data
cat >$dir/slapd.conf <<END
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
modulepath /usr/lib/ldap
moduleload back_mdb
database mdb
suffix dc=lab
directory $dir/data
END
slapadd -f $dir/slapd.conf <<END
dn: dc=lab
objectClass: domain
dc: lab

dn: uid=dora,dc=lab
objectClass: account
objectClass: posixAccount
uid: dora
cn: dora
uidNumber: 1000
gidNumber: 1001
homeDirectory: /home/dora

dn: cn=dirgroup,dc=lab
objectClass: posixGroup
cn: dirgroup
gidNumber: 1001
END
slapd -f $dir/slapd.conf -h ldap://127.0.0.1

umask 077
cat >/etc/sssd/sssd.conf <<END
[sssd]
services = nss
domains = lab
[domain/lab]
id_provider = ldap
ldap_uri = ldap://127.0.0.1
ldap_search_base = dc=lab
ldap_id_use_start_tls = false
case_sensitive = false
END
sssd --daemon </dev/null >/dev/null 2>&1
