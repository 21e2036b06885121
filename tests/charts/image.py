"""Builds the project's Dockerfile with the real buildah, from conda-forge, and no registry."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from dispatcher.sandbox.packages import cached, install_conda
from dispatcher.sandbox.real.images import with_libc
from dispatcher.sandbox.real.tools import find_node_tools
from dispatcher.sandbox.user_namespace import remove_as_root, temporary_namespace
from tools.generated import ROOT

BASE = "docker.io/library/python:3.11-slim"


def _base_image():
    """Stands in for BASE with the same layout: Python in /usr/local, on Debian's C library."""
    # Every Debian image has the C++ library, which apt needs, and so does RE2's wheel.
    packages = "python 3.11.*", "pip", "libstdcxx"
    python = cached(
        "base-image-3.11", "Python from conda-forge", lambda to: install_conda(to, packages, "/usr/local")
    )
    base = with_libc(find_node_tools(), BASE)
    files, env = {**base.files, "usr/local": python}, {**base.env, "LD_LIBRARY_PATH": "/usr/local/lib"}
    if authorities := os.environ.get("SSL_CERT_FILE"):
        files["etc/ssl/authorities.pem"] = Path(authorities).resolve()
        env |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), "/etc/ssl/authorities.pem")
    return replace(base, files=files, env=env)


def build_image(name, folder):
    """Returns its archive. Every step of the Dockerfile runs as written."""
    prefix = cached("buildah", "buildah from conda-forge", lambda to: install_conda(to, ["buildah"]))
    (storage := folder / "buildah").mkdir()
    (storage / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    # Steps run on the machine's network, but buildah wants the helper of other networks to exist.
    (storage / "netavark").touch(0o755)
    (storage / "containers.conf").write_text(f'[engine]\nhelper_binaries_dir = ["{storage}"]\n')
    _base_image().write(storage / "base.tar")
    policy = f"--signature-policy={storage}/policy.json"
    places = f"--root={storage}/root", f"--runroot={storage}/run", "--storage-driver=vfs"
    env = os.environ | dict.fromkeys(("HOME", "TMPDIR", "XDG_RUNTIME_DIR"), str(storage))
    env["CONTAINERS_CONF"] = str(storage / "containers.conf")
    try:
        with temporary_namespace() as enter:
            for arguments in (
                ["pull", policy, f"docker-archive:{storage}/base.tar"],
                ["build", policy, "--isolation=chroot", "--pull=never", f"--tag={name}", ROOT],
                ["push", policy, name, f"docker-archive:{folder}/image.tar:{name}"],
            ):
                command = [*enter, "unshare", "--mount", prefix / "bin/buildah", *places, *arguments]
                subprocess.run(command, env=env, check=True)
    finally:
        remove_as_root(storage)
    return folder / "image.tar"
