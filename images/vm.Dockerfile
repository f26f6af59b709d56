# QEMU with the root file system of an emulated machine, for what a container cannot have.
# PACKAGES is lab.Dockerfile's first stage. GUEST is one of the two machines below.
ARG PACKAGES
ARG GUEST=numa

FROM ${PACKAGES} AS emulator
# Debian's cloud kernel has no software RDMA, and the generic one needs modules to find its disk.
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends qemu-system-x86 e2fsprogs kmod cpio busybox-static \
 && cd /tmp \
 && apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')" \
 && dpkg-deb -x linux-image*.deb kernel \
 && version=$(ls kernel/usr/lib/modules) \
 && depmod -b kernel/usr "$version" \
 && mkdir -p /vm/initramfs/modules \
 && cp /usr/bin/busybox /vm/initramfs/ \
 && cp kernel/boot/vmlinuz-* /vm/vmlinuz \
 && modprobe -d kernel/usr -S "$version" --show-depends -a virtio_blk virtio_net ext4 crc32_generic rdma_rxe \
    | awk '$1 == "insmod" && !seen[$2]++ { print ++n + 100, $2 }' \
    | while read -r n module; do busybox xzcat "$module" >"/vm/initramfs/modules/$n.ko"; done \
 && mv kernel/usr/lib/modules /vm/modules \
 && rm -rf /tmp/* /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# Two sockets, hyperthreads, cgroups of its own and an RDMA device.
FROM ${PACKAGES} AS numa

# A Kubernetes node, and an NFS server.
FROM ${PACKAGES} AS node
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends containerd containernetworking-plugins conntrack iptables kmod nfs-kernel-server restic \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY --from=emulator /vm/modules /usr/lib/modules

FROM ${GUEST} AS guest

FROM emulator
COPY --from=guest / /vm/root/
