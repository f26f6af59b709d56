# Everything in the lab but the login pod: controller, workers, their hosts,
# the name server and the user's laptop. SYSTEM is login.Dockerfile's first stage.
ARG SYSTEM

FROM ${SYSTEM} AS packages
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends \
      slurmctld slurmd systemd dbus dnsmasq-base tini iproute2 nftables \
      faketime supervisor hwloc-nox hyperfine clustershell pdsh parallel \
      adduser slapd ldap-utils attr acl fish tcsh zsh bindfs \
      slurmdbd slurm-wlm-mysql-plugin mariadb-server-core mariadb-client-core \
 && cd /opt && apt-get download "$(apt-cache depends libslurm-dev | awk '/Depends: libslurm/ { print $2 }')" \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
 && groupadd --system docker

FROM packages
COPY images/lab/lab.target packaging/systemd/sagent.service /etc/systemd/system/
COPY bin/sagent /opt/soperator_utils/sagent
RUN /opt/soperator_utils/sagent install
