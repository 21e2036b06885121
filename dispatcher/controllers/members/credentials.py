"""A member's kubeconfig comes from a Secret, and a kubeconfig can run commands and read files."""

import base64
import re
from collections.abc import Iterable

import yaml

from dispatcher.api.settings import ExecPlugin
from dispatcher.kube.errors import BadKubeconfig
from dispatcher.kube.kubeconfig import Credentials, single_context
from dispatcher.yamlsize import load_yaml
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
# A plug-in's credential is the controller's own cloud identity. These could hand it to somebody else.
_DIVERSIONS = ("proxy-url", "insecure-skip-tls-verify")
_WORD = r"\w[\w.-]*"


def validate_kubeconfig(encoded: str | None, exec_plugins: Iterable[ExecPlugin]) -> Json:
    """The Secret's current context alone. Raises BadKubeconfig, and never quotes a credential."""
    if encoded is None:
        raise BadKubeconfig("its Secret is missing or has no `kubeconfig`; run `dispatcher join` again")
    try:
        credentials = Credentials(load_yaml(base64.b64decode(encoded)))
        _check_fields(credentials)
        user = credentials.user
        if "exec" in user:
            user = user | {"exec": _allowed_plugin(credentials, exec_plugins)}
    except (yaml.YAMLError, RecursionError, ValueError, TypeError, KeyError, AttributeError):
        raise BadKubeconfig("its Secret doesn't hold a valid kubeconfig") from None
    return single_context("member", credentials.cluster, user)


def _check_fields(credentials: Credentials) -> None:
    if fields := (credentials.cluster.keys() - _CLUSTER_FIELDS) | (credentials.user.keys() - _USER_FIELDS):
        raise BadKubeconfig(
            f"its kubeconfig may not use {', '.join(sorted(fields))[:200]}; "
            "embed a token or a certificate, as `kubectl config view --minify --flatten` does"
        )
    if not re.fullmatch(r"https://[^@\s]+", credentials.server):
        raise BadKubeconfig("its kubeconfig's server must be an https:// address with no user in it")
    if not credentials.cluster.get("proxy-url", "http://").startswith(("http://", "https://")):
        raise BadKubeconfig("its kubeconfig's proxy-url must be an http:// or https:// address")


def _allowed_plugin(credentials: Credentials, allowed: Iterable[ExecPlugin]) -> Json:
    plugin = credentials.user["exec"]
    command, args = plugin["command"], list(plugin.get("args") or ())
    env = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    runs = f"its kubeconfig runs {command[:100]!r}"
    candidates = (each for each in allowed if each.command == command)
    objections = [_objection(each, args, env, credentials.server) for each in candidates]
    if not objections:
        raise BadKubeconfig(f"{runs}, which is not in the setting execPlugins")
    if all(objections):
        raise BadKubeconfig(f"{runs} {objections[0]} that the setting execPlugins doesn't allow")
    for field in filter(credentials.cluster.get, _DIVERSIONS):
        raise BadKubeconfig(f"{runs}, so it may not use {field}")
    return {
        "apiVersion": plugin.get("apiVersion"),
        "command": command,
        "args": args,
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "provideClusterInfo": bool(plugin.get("provideClusterInfo")),
        "interactiveMode": "Never",
    }


def _objection(allowed: ExecPlugin, args: list[str], env: dict[str, str], server: str) -> str | None:
    if len(args) != len(allowed.args) or not all(map(_matches, allowed.args, args)):
        return "with arguments"
    for name, value in env.items():
        if name not in allowed.env or not _matches(allowed.env[name], value):
            return f"with a value of {name[:100]}"
    return None if any(_matches(each, server) for each in allowed.servers) else "for a server"


def _matches(pattern: str, text: str) -> bool:
    # The length is bounded first, since several stars can make a failing match slow.
    expression = _WORD.join(map(re.escape, pattern.split("*")))
    return len(text) <= 256 and re.fullmatch(expression, text, re.ASCII) is not None
