#!/bin/bash
# PID 1 of a box. It moves into a Debian root, which stays unchanged, and runs a script there.
#
# usage: box.sh ROOT FOLDER SCRIPT
# FOLDER's `state` becomes /var/lib, and its `shared` becomes /shared.
set -euo pipefail
root=$1 folder=$2 script=$3

# Of one version of cgroups only, since crun refuses a mixture.
cgroups() { findmnt --raw --noheadings --types "$1" --output FSTYPE,TARGET,FS-OPTIONS; }
hierarchies=$(cgroups cgroup || cgroups cgroup2)
cd "$folder"
mkdir -p changes overlay top state
mount -t overlay -o "lowerdir=$root,upperdir=changes,workdir=overlay" box top
mkdir top/shared top/host
mount --bind shared top/shared
mount --bind state top/var/lib
cd top

for place in run dev; do mount -t tmpfs -o mode=755 box $place; done
cp --archive --parents /dev/{full,null,random,tty,urandom,zero} .
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 box dev/pts
mount -t tmpfs box dev/shm
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd

# Of the kernel's settings, only the network's are the box's own to change. A user namespace can
# mount /proc only where one is in full view, so there is a second, which only root can reach.
mkdir -m 700 run/unmasked
mkdir run/unmasked/proc
mount -t proc box run/unmasked/proc
mount -t proc box proc
mount --bind -o ro proc/sys proc/sys
mount --bind run/unmasked/proc/sys/net proc/sys/net

mount -t sysfs -o ro box sys
mount -t tmpfs -o mode=755 box sys/fs/cgroup
while read -r kind place options; do
  mkdir -p ".$place"
  mount -t "$kind" -o "$options" box ".$place"
done <<<"$hierarchies"
# In version 2, a cgroup that gives controllers to its children can hold no process itself.
if [ -e sys/fs/cgroup/cgroup.controllers ]; then
  mkdir sys/fs/cgroup/init
  echo 0 >sys/fs/cgroup/init/cgroup.procs
fi

echo '127.0.0.1 localhost' >etc/hosts
: >etc/resolv.conf
pivot_root . host
exec env -i HOME=/root PATH=/usr/sbin:/usr/bin /bin/bash -ec "
  umount --lazy /host
  mount --make-rshared /
  ip link set lo up
  $script
  wait"
