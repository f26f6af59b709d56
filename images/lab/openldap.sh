#!/bin/sh
# An OpenLDAP server with one user, carol, who logs in with the laptop's key.
set -eu
mkdir -p /var/lib/directory
cd /var/lib/directory

cat >slapd.conf <<END
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
attributetype ( 1.3.6.1.4.1.24552.500.1.1.1.13 NAME 'sshPublicKey' SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
objectclass ( 1.3.6.1.4.1.24552.500.1.1.2.0 NAME 'ldapPublicKey' AUXILIARY MAY sshPublicKey )
moduleload /usr/lib/ldap/back_mdb.so
database mdb
suffix dc=lab
directory $PWD
END
slapadd -f slapd.conf <<END
dn: dc=lab
objectClass: domain
dc: lab

dn: cn=research,dc=lab
objectClass: posixGroup
cn: research
gidNumber: 20000

dn: uid=carol,dc=lab
objectClass: account
objectClass: posixAccount
objectClass: ldapPublicKey
uid: carol
cn: Carol
uidNumber: 20001
gidNumber: 20000
homeDirectory: /home/carol
loginShell: /bin/bash
sshPublicKey: $(cat /shared/laptop.pub)
END
exec slapd -f slapd.conf -h ldap:/// -d 0
