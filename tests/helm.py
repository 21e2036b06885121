"""The real helm, from conda-forge unless DISPATCHER_TEST_HELM names one."""

import asyncio
import json
import os
import subprocess
from functools import cache

import rattler
import yaml
from platformdirs import user_cache_path

from tools.generated import CHART, ROOT


@cache
def _program():
    if named := os.environ.get("DISPATCHER_TEST_HELM"):
        return named
    prefix = user_cache_path("fleet-dispatcher", ensure_exists=True) / "helm-4"

    async def install():
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], ["kubernetes-helm 4.*"], virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)

    if not (prefix / "bin/helm").exists():
        asyncio.run(install())
    return prefix / "bin/helm"


def helm(*arguments, values=None, kubeconfig=os.devnull, check=True):
    """Without a kubeconfig it reaches no cluster, whatever the environment names."""
    command = [_program(), *map(str, arguments), *(["--values=-"] if values else [])]
    result = subprocess.run(
        command,
        input=json.dumps(values),
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def template(**options):
    return helm("template", "fleet-dispatcher", ROOT / CHART, "--kube-version=1.34.0", **options)


def rendered(**values):
    """As a GitOps tool renders it, by kind and name."""
    documents = filter(None, yaml.load_all(template(values=values).stdout, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}
