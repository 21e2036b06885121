"""A member's kubeconfig comes from a Secret, and a kubeconfig can run commands and read files."""

import base64
from collections.abc import Collection

import yaml

from dispatcher.kube.errors import BadKubeconfig
from dispatcher.kube.kubeconfig import Credentials, single_context
from jobkinds.gang import Json

_CLUSTER_FIELDS = {
    "server",
    "certificate-authority-data",
    "insecure-skip-tls-verify",
    "tls-server-name",
    "proxy-url",
    "disable-compression",
    "extensions",
}
_USER_FIELDS = {"token", "client-certificate-data", "client-key-data", "as", "exec", "extensions"}


def vetted(encoded: str | None, exec_plugins: Collection[str]) -> Json:
    """The Secret's current context alone. Raises BadKubeconfig, and never quotes the content."""
    if encoded is None:
        raise BadKubeconfig("its Secret is missing or has no `kubeconfig`; run `dispatcher join` again")
    try:
        credentials = Credentials(yaml.safe_load(base64.b64decode(encoded)))
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BadKubeconfig("its Secret doesn't hold a valid kubeconfig") from None
    if fields := sorted(
        (credentials.cluster.keys() - _CLUSTER_FIELDS) | (credentials.user.keys() - _USER_FIELDS)
    ):
        raise BadKubeconfig(f"its kubeconfig may not use {', '.join(fields)}; embed the data instead")
    if plugin := credentials.user.get("exec"):
        command = plugin.get("command") if isinstance(plugin, dict) else None
        if command not in exec_plugins:
            raise BadKubeconfig(f"its kubeconfig runs {command!r}, which is not in the setting execPlugins")
    return single_context("member", credentials.cluster, credentials.user)
