"""Boots a real node from a JSON plan, in namespaces of its own, and is its process 1.

When that ends, the kernel ends every process of the node, and its mounts go with them. It is run by its path,
in a new mount namespace, so that it starts without importing the package.
"""

import ctypes
import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_MS_BIND, _MS_REC, _MS_SHARED = 0x1000, 0x4000, 0x100000
_libc = ctypes.CDLL(None, use_errno=True)


def boot(plan: dict[str, Any]) -> None:
    """Runs in the cluster's namespaces, and starts `init` in the node's."""
    _protect_machine(plan)
    # A nested user namespace can't make writable what was read-only in its parent, as a hostPath would.
    namespaces = ["unshare", "--user", "--mount", "--net", "--uts", "--ipc"]
    wait = ["sh", "-c", 'echo; read _ && exec "$@" >&2', "sh"]
    process_one = ["unshare", "--pid", "--fork", "--kill-child", *sys.orig_argv, "init"]
    node = subprocess.Popen([*namespaces, *wait, *process_one], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert node.stdout
    node.stdout.readline()
    for kind in ("uid", "gid"):
        ranges = (line.split() for line in Path(f"/proc/self/{kind}_map").read_text().splitlines())
        same = "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
        Path(f"/proc/{node.pid}/{kind}_map").write_text(same)
    _connect(plan, node.pid)
    node.communicate(b"\n")
    sys.exit(node.returncode)


def init(plan: dict[str, Any]) -> None:
    _make_file_system(plan)
    socket.sethostname(plan["name"])
    subprocess.run([plan["busybox"], "ip", "link", "set", "lo", "up"], check=True)
    env = plan["env"]
    children = [subprocess.Popen(plan["containerd"], env=env)]
    while not Path(plan["containerd_socket"]).exists() and children[0].poll() is None:
        time.sleep(0.02)
    children.append(subprocess.Popen(plan["kubelet"], env=env))
    # Process 1 inherits every orphan, as the containers' shims are.
    while (ended := os.wait())[0] not in (child.pid for child in children):
        pass
    sys.exit(f"containerd or the kubelet ended with status {os.waitstatus_to_exitcode(ended[1])}")


def _protect_machine(plan: dict[str, Any]) -> None:
    """The machine's own files become read-only, also for a node that root has started."""
    _set_read_only("/", True)
    _set_read_only("/proc", False)
    for source in plan["writable"]:
        _mount(source, source)
        _set_read_only(source, False)


def _connect(plan: dict[str, Any], node: int) -> None:
    attach = {"COMMAND": "ADD", "CONTAINERID": "node", "NETNS": f"/proc/{node}/ns/net", "IFNAME": "eth0"}
    env = plan["env"] | {f"CNI_{key}": value for key, value in (attach | {"PATH": plan["cni"]}).items()}
    uplink = json.dumps(plan["uplink"]).encode()
    made = json.loads(subprocess.check_output([f"{plan['cni']}/ptp"], input=uplink, env=env))
    # ptp's route to the node has host scope, so without `onlink` the kernel would ignore this gateway.
    gateway = "via", plan["address"], "dev", made["interfaces"][0]["name"], "onlink"
    subprocess.run([plan["busybox"], "ip", "route", "replace", plan["pod_range"], *gateway], check=True)


def _make_file_system(plan: dict[str, Any]) -> None:
    # These may lie under a folder that is about to be hidden.
    sources = {target: os.open(source, os.O_PATH) for target, source in plan["binds"].items()}
    _mount("proc", "/proc", "proc")
    for folder in plan["private"]:
        _mount("tmpfs", folder, "tmpfs")
    for target, source in sources.items():
        if not Path(target).exists():
            Path(target).mkdir(parents=True)
        _mount(f"/proc/self/fd/{source}", target)
    # The kubelet would set the kernel's own parameters. Those under net/ are the namespace's.
    for target, read_only in (("/proc/sys", True), ("/proc/sys/net", False)):
        _mount(target, target)
        _set_read_only(target, read_only)
    # Otherwise the kubelet binds its folder over itself, which hides the device plug-ins' folder.
    _check(_libc.mount(None, b"/var/lib", None, ctypes.c_ulong(_MS_SHARED | _MS_REC), None), "/var/lib")
    # The kubelet takes the node's cores from the names in this folder.
    for core in range(plan["cores"]):
        Path(f"/sys/devices/system/cpu/cpu{core}").mkdir(parents=True)
    Path(plan["env"]["TMPDIR"]).mkdir()


def _mount(source: str, target: str, kind: str = "") -> None:
    """A bind mount, unless a kind of file system is given."""
    flags = ctypes.c_ulong(0 if kind else _MS_BIND | _MS_REC)
    _check(_libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), flags, None), target)


def _set_read_only(path: str, read_only: bool) -> None:
    """For every mount under the path too, which the `mount` command can't do before util-linux 2.39."""
    change = struct.pack("4Q", _READ_ONLY * read_only, _READ_ONLY * (not read_only), 0, 0)
    flags, size = _AT_RECURSIVE if read_only else 0, ctypes.c_size_t(len(change))
    _check(_libc.syscall(_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), flags, change, size), path)


def _check(result: int, path: str) -> None:
    if result:
        sys.exit(
            f"can't mount {path}: {os.strerror(ctypes.get_errno())}. A real node needs Linux 5.12 or later"
        )


if __name__ == "__main__":
    (init if sys.argv[2:] == ["init"] else boot)(json.loads(Path(sys.argv[1]).read_bytes()))
