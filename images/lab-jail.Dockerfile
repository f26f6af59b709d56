# The root file system of the lab's jails. It has neither Slurm, sshd nor sssd,
# so whatever works in it comes from the pod.
ARG BASE

FROM ${BASE}
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends openssh-client rsync sudo \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/share/doc /usr/share/locale /usr/share/man \
 && groupadd --system docker \
 && echo '%sudo ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/lab
