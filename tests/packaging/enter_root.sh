#!/usr/bin/env bash
# Usage: enter_root.sh ROOT COMMAND...
#
# Runs a command in the Debian system in the folder ROOT. Its namespaces end whatever the command
# has started, and take the mounts with them.
set -euo pipefail
(($$ == 1)) || exec unshare --fork --kill-child --pid --mount --ipc "$0" "$@"

mount --bind "$1" "$1"
cd "$1"
shift
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs tmpfs dev/shm
mount -t devpts -o ptmxmode=666 devpts dev/pts
# The network is the host's, so packages must not start their services.
printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d
chmod +x usr/sbin/policy-rc.d
# Under chroot the kernel would refuse user namespaces, which Chromium needs.
pivot_root . mnt
hash -r
umount --lazy /mnt
# Not `exec`: this shell stays as process 1, to reap orphans.
env --ignore-environment HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin \
  DEBIAN_FRONTEND=noninteractive "$@" <&0 &
wait $!
