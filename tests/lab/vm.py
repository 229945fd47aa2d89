"""Debian 13 under emulation, for cgroup v2, systemd, AppArmor, swap and rootless engines.

QEMU runs in a box. Loading an image would take the emulated machine many minutes, so each engine
first loads it at full speed in another box, and what it stored goes on the machine's disk.
"""

import shutil
import socket
from contextlib import contextmanager
from pathlib import Path

import box
import debian
from engines import Engine

PACKAGES = (
    f"{debian.ENGINES} uidmap rootlesskit slirp4netns passt systemd systemd-sysv dbus "
    "dbus-user-session libpam-systemd udev kmod apparmor linux-image-cloud-amd64 initramfs-tools "
    "qemu-system-x86 socat e2fsprogs nftables procps"
)
PORTS = {"docker": 2375, "podman": 2376, "rootless-docker": 2377, "rootless-podman": 2378}
SHELL_PORT = 2222
STORES = ["docker", "containers", "user"]
AS_USER = (
    "setpriv --reuid=1000 --regid=1000 --clear-groups "
    "env HOME=/var/lib/user USER=user XDG_RUNTIME_DIR=/run/user/1000"
)
ROOTLESS_DOCKER = "/usr/share/docker.io/contrib/dockerd-rootless.sh --iptables=false --bridge=none"
# A box has no device for the network of its own that rootless Docker would make.
NO_NETWORK = " ".join(
    f"DOCKERD_ROOTLESS_ROOTLESSKIT_{setting}"
    for setting in ("NET=host", "MTU=0", "PORT_DRIVER=none", "DISABLE_HOST_LOOPBACK=false")
)
ADD_USER = "useradd --uid 1000 --home-dir /var/lib/user --create-home user"
LOAD = f"""
    {ADD_USER}
    install -d -o user /run/user/1000
    until [ -e /shared/ready ]; do sleep 0.2; done
    dockerd --iptables=false &
    {AS_USER} {NO_NETWORK} {ROOTLESS_DOCKER} &
    for socket in /run/docker.sock /run/user/1000/docker.sock; do
        until docker --host unix://$socket images; do sleep 1; done
        docker --host unix://$socket load </shared/image.tar
    done
    podman load </shared/image.tar
    (cd / && {AS_USER} podman load </shared/image.tar)
    pkill dockerd
    wait
    touch /shared/done
"""
LOG_IN = "loginctl enable-linger user; systemctl start user@1000"
START = {
    "docker": "systemctl start docker",
    "podman": "systemctl start podman.socket",
    "rootless-docker": f"{LOG_IN}; {AS_USER} systemd-run --user --property=Delegate=yes "
    f"--setenv=PATH=/usr/sbin:/usr/bin {ROOTLESS_DOCKER}",
    "rootless-podman": f"{LOG_IN}; {AS_USER} systemctl --user start podman.socket",
}
# Each of these would take minutes of the boot. The engines load their own AppArmor profiles.
MASKED = "apparmor ldconfig systemd-hwdb-update systemd-udev-trigger systemd-journal-catalog-update"
KERNEL_ARGUMENTS = [
    *("root=/dev/vda", "rw", "console=ttyS0", "net.ifnames=0", "mitigations=off"),
    *("systemd.firstboot=off", "systemd.getty_auto=no", "systemd.unit=lab.service"),
    *(f"systemd.mask={name}.service" for name in MASKED.split()),
]
UNIT = """[Unit]
Wants=dbus.service systemd-logind.service systemd-user-sessions.service
[Service]
Environment=HOME=/root
ExecStart=/bin/sh /usr/local/bin/vm_boot.sh
"""


class Machine:
    def __init__(self, around):
        self.around = around

    def shell(self, script):
        """Gives what a script prints, or nothing if the machine is not up."""
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(str(self.around.shared / f"{SHELL_PORT}.sock"))
                connection.sendall(f"{{ {script}\n}} </dev/null; exit\n".encode())
                connection.settimeout(300)
                return connection.makefile().read().strip()
            except (ConnectionError, FileNotFoundError):
                return ""

    def start(self, kind):
        print(self.shell(START[kind]))
        engine = Engine(self.around.shared / f"{PORTS[kind]}.sock", self.around.shared)
        self.around.wait_until(engine.is_up, seconds=600)
        return engine


def make_disk(root, archive, disk):
    tree = debian.WORK / "disk"
    shutil.rmtree(tree, ignore_errors=True)
    with box.started("loading", root, LOAD) as loading:
        shutil.copy(archive, loading.shared / "image.tar")
        (loading.shared / "ready").touch()
        loading.wait_until((loading.shared / "done").exists, seconds=600)
        # Its files are hard links to the root's, so none may be changed in place.
        debian.run("cp", "--archive", "--link", root, tree)
        for store in STORES:
            shutil.rmtree(tree / "var/lib" / store, ignore_errors=True)
            (loading.state / store).rename(tree / "var/lib" / store)
    debian.run("chroot", tree, *ADD_USER.split())
    shutil.copy(Path(__file__).with_name("vm_boot.sh"), tree / "usr/local/bin")
    (tree / "etc/systemd/system/lab.service").write_text(UNIT)
    disk.unlink(missing_ok=True)
    debian.run("mke2fs", "-q", "-t", "ext4", "-d", tree, disk, "8G")
    shutil.rmtree(tree)


@contextmanager
def started(archive):
    """Each engine of the machine has the image that is saved in the archive."""
    root, disk = debian.root(PACKAGES), debian.WORK / "disk.img"
    make_disk(root, archive, disk)
    ports = [SHELL_PORT, *PORTS.values()]
    forwards = "".join(f",hostfwd=tcp:127.0.0.1:{port}-:{port}" for port in ports)
    script = f"""
        for port in {" ".join(map(str, ports))}; do
            socat UNIX-LISTEN:/shared/$port.sock,fork TCP:127.0.0.1:$port,nodelay &
        done
        truncate --size=1G /var/lib/swap.img
        until [ -e /var/lib/disk.img ]; do sleep 0.2; done
        qemu-system-x86_64 -accel tcg,thread=multi -cpu Nehalem -smp 2 -m 4G -no-reboot \
            -nodefaults -display none -serial stdio -device virtio-rng-pci \
            -kernel /boot/vmlinuz-* -initrd /boot/initrd.img-* \
            -append '{" ".join(KERNEL_ARGUMENTS)}' \
            -drive file=/var/lib/disk.img,format=raw,if=virtio,cache=unsafe \
            -drive file=/var/lib/swap.img,format=raw,if=virtio,cache=unsafe \
            -netdev user,id=net,restrict=on{forwards} -device virtio-net-pci,netdev=net,romfile=
        exit
    """
    with box.started("vm", root, script) as around:
        around.wait_until(around.state.exists)
        disk.rename(around.state / "disk.img")
        machine = Machine(around)
        around.wait_until(lambda: machine.shell("echo up") == "up", seconds=900)
        yield machine
