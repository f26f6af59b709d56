# The jail image: what users see in a session. Run, it copies itself to the volume
# at /mnt/jail. It needs neither Slurm, sshd nor sssd, which each pod brings.
# BASE's C library must be as new as the login image's.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
ARG PACKAGES="ca-certificates curl less nano procps rsync"
# Accounts have keys and no password, so sudo can ask for none.
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends openssh-client sudo ${PACKAGES} \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /etc/ssh/ssh_host_* \
 && groupadd --system --force docker \
 && echo '%sudo ALL=(ALL:ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin /etc/sudoers.d/sagent

FROM system AS jail
ARG SAGENT=bin/sagent
COPY ${SAGENT} /opt/soperator_utils/sagent
RUN /opt/soperator_utils/sagent install
# The entrypoint stands in for Soperator's Job, which runs before any worker.
ENTRYPOINT ["/opt/soperator_utils/sagent", "jail", "populate", "--from", "/", "--to", "/mnt/jail", "--clear-gpu-mounts"]
