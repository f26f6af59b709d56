# The login image. Build it from the repository's root after `make build`.
# Its Slurm should be the controller's release, which SLURM names, such as 26.05.
# Without that, a BASE that has sackd keeps it, and any other gets its distribution's.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
ARG PACKAGES="ca-certificates curl less nano procps rsync"
# The packages' keys go, or every pod everywhere would share them.
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends \
      openssh-server openssh-client sudo munge sssd-ldap sssd-proxy libnss-sss libpam-sss ${PACKAGES} \
 && pam-auth-update --enable mkhomedir \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
      /etc/ssh/ssh_host_* /etc/munge/munge.key
ARG SLURM=""
COPY images/choose-slurm.sh /tmp/
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && { [ -z "${SLURM}" ] || sh /tmp/choose-slurm.sh "${SLURM}"; } \
 && { command -v sackd || apt-get install -y --no-install-recommends sackd slurm-client; } \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /tmp/choose-slurm.sh

# srun gets a library that has it give the controller an address; see its source.
FROM system AS compiler
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends gcc libc6-dev patchelf

FROM compiler AS srun
COPY images/srun-address.c /
RUN srun=$(readlink -f "$(command -v srun)") \
 && install -D "$srun" "/out$srun" \
 && mkdir -p /out/usr/lib \
 && gcc -shared -fPIC -O2 -Wall -s -o /out/usr/lib/libsagent-srun.so /srun-address.c -ldl \
 && patchelf --add-needed libsagent-srun.so "/out$srun"

FROM system AS login
COPY --from=srun /out/ /
ARG SAGENT=bin/sagent
COPY ${SAGENT} /opt/soperator_utils/sagent
# Accounts have keys and no password, so sudo can ask for none.
RUN /opt/soperator_utils/sagent install \
 && groupadd --system --force docker \
 && echo '%sudo ALL=(ALL:ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin /etc/sudoers.d/sagent
ENV PATH=${PATH:-/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin}:/opt/soperator_utils
EXPOSE 22
ENTRYPOINT ["/opt/soperator_utils/sagent", "daemon"]
