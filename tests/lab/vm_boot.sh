#!/bin/sh
# Runs in the virtual machine, and puts each engine's socket on a port of its private network.
set -eu
modprobe virtio_net
until ip link set eth0 up; do sleep 1; done
ip address add 10.0.2.15/24 dev eth0

# What a user's machine has, and a box cannot: swap, and cores that are piped to a program.
mkswap /dev/vdb
swapon /dev/vdb
echo '|/usr/bin/touch /run/core-was-piped' >/proc/sys/kernel/core_pattern

offer() { socat "TCP-LISTEN:$1,fork,reuseaddr,nodelay,backlog=64" "$2" & }
offer 2375 UNIX-CONNECT:/run/docker.sock
offer 2376 UNIX-CONNECT:/run/podman/podman.sock
offer 2377 UNIX-CONNECT:/run/user/1000/docker.sock
offer 2378 UNIX-CONNECT:/run/user/1000/podman/podman.sock
exec socat -t 600 TCP-LISTEN:2222,fork,reuseaddr EXEC:/bin/bash,stderr
