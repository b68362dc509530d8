# An image with one static program and nothing else: no /bin/sh, no libraries, no /etc and no /tmp.
FROM scratch
COPY --from=localhost/toolfleet:dev /opt/toolfleet/launcher/busybox /server/ash
