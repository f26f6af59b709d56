# The .deb and the .rpm. `make dist` sets the variables and adds the contents.
name: sagent
version: ${VERSION}
arch: ${ARCH}
section: admin
priority: optional
maintainer: The sagent project
description: |-
  node agent for Slurm login nodes and workers
  sagent runs sackd and sshd on a login node, tells users how their tasks are
  bound, takes admins to the hosts under workers, and manages users.
  Installing it starts nothing.
scripts:
  preinstall: packaging/scripts/preinstall.sh
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh
overrides:
  deb:
    # Never more than suggested: on a worker, apt would install and start them.
    suggests: [sackd, slurm-client, openssh-server, openssh-client]
deb:
  triggers:
    # PostgreSQL's client may come or go later.
    interest_noawait: [/usr/bin/createuser]
rpm:
  buildhost: localhost
