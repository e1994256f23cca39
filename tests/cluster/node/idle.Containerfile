FROM scratch
COPY busybox /bin/busybox
CMD ["/bin/busybox", "sleep", "1000000"]
