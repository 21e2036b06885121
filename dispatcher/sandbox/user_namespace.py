"""Linux user namespaces, in which whoever started the sandbox is root, with more users for containers."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dispatcher.sandbox.description import SandboxError

_IDS = 65536
_INSTEAD = "The simulated sandbox needs none of this: `dispatcher sandbox up`, or `make demo`."


def check_user_namespaces(what: str = "real kubelets", instead: str = _INSTEAD) -> None:
    """Raises SandboxError unless this machine lets us make the namespaces that `what` need."""
    try:
        if sys.platform != "linux":
            raise SandboxError("this machine doesn't run Linux")
        if missing := [name for name in ("unshare", "nsenter", "mount") if not shutil.which(name)]:
            raise SandboxError(f"{missing[0]}, from util-linux, is not on the PATH")
        with temporary_namespace() as enter:
            _run(*enter, "unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "true")
    except SandboxError as error:
        raise SandboxError(f"{what} need Linux user namespaces, but {error}.\n{instead}") from None


@contextmanager
def temporary_namespace() -> Iterator[list[str]]:
    """Gives the words that run a command as root of a new user namespace."""
    command = ["unshare", "--user", "sh", "-c", "echo made; read _"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as holder:
        assert holder.stdout
        if (answer := holder.stdout.readline().strip()) != "made":
            raise SandboxError(f"this machine refuses them ({answer})")
        map_users(holder.pid)
        yield entering(holder.pid)


def entering(pid: int, *others: str) -> list[str]:
    """The words that run a command in a process's user namespace, and in others such as `--net`."""
    return ["nsenter", f"--target={pid}", "--user", "--preserve-credentials", *others]


def map_users(pid: int) -> None:
    """Pods run as other users than root, as our placeholders do, so one ID is not enough."""
    for kind, own in (("uid", os.geteuid()), ("gid", os.getegid())):
        if os.geteuid() == 0:
            try:
                Path(f"/proc/{pid}/{kind}_map").write_text(f"0 0 {_IDS}")
            except OSError as error:
                raise SandboxError(f"root can't map {_IDS:,} users here ({error.strerror})") from None
        elif shutil.which(f"new{kind}map"):
            _run(f"new{kind}map", *map(str, (pid, 0, own, 1, 1, _first_subordinate(kind), _IDS - 1)))
        else:
            raise SandboxError(f"new{kind}map is not installed (it is in the package uidmap or shadow-utils)")


def remove_as_root(folder: Path) -> None:
    """Removes a folder in which containers' users have written."""
    if folder.exists():
        with suppress(SandboxError), temporary_namespace() as enter:
            _run(*enter, "rm", "-rf", "--", str(folder))


def _first_subordinate(kind: str) -> int:
    file, user = Path(f"/etc/sub{kind}"), pwd.getpwuid(os.geteuid())
    ranges = (line.split(":") for line in (file.read_text().split() if file.exists() else ()))
    for owner, first, count in (each for each in ranges if len(each) == 3):
        if owner in (user.pw_name, str(user.pw_uid)) and int(count) >= _IDS - 1:
            return int(first)
    raise SandboxError(f"{file} gives {user.pw_name} no range of {_IDS:,} IDs")


def _run(*command: str) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise SandboxError(f"this machine refuses them ({done.stderr.strip()})")
