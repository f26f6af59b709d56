# Only the binary. As an init container it installs itself on a volume at /sagent;
# another Dockerfile can take it with COPY --from.
FROM scratch
ARG SAGENT=bin/sagent
COPY ${SAGENT} /opt/soperator_utils/sagent
ENTRYPOINT ["/opt/soperator_utils/sagent"]
CMD ["install", "--root", "/sagent"]
