"""Runs `dispatcher` in this process, which saves each test the interpreter's start."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial

import pytest

from dispatcher.api import names
from dispatcher.cli import main
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig, single_context
from dispatcher.kube.resource import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, SERVICE_ACCOUNT
from dispatcher.setup.applying import apply_all
from dispatcher.setup.builders import READ, grant, job_rules, rule

SEE_JOBS = (rule(READ, "dispatches", names.GROUP), *job_rules(READ))


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


def dispatcher(*arguments, code=0):
    """Asserts the exit code, unless that is None."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as end:
        main([str(argument) for argument in arguments])
    result = Result(end.value.code or 0, out.getvalue(), err.getvalue())
    assert code in (None, result.code), f"{arguments}: exit {result.code}\n{result.out}{result.err}"
    return result


def commands_of(user, kubeconfig=None):
    """`dispatcher` in the user's namespace."""
    return partial(dispatcher, "--kubeconfig", kubeconfig or user.fleet.kubeconfig(), "-n", user.namespace)


def history_of(user, job):
    """With the lines of logs, which the Dispatch leaves out."""
    return commands_of(user)("history", job, "-o", "json").json


def findings(user):
    """What `doctor` says, by subject and check. Of several, the first."""
    found = commands_of(user)("doctor", "-o", "json", "--no-probe", code=None).json
    return {(each["subject"], each["check"]): each for each in reversed(found)}


def saved(folder, *manifests):
    (path := folder / "job.json").write_text("\n".join(map(json.dumps, manifests)))
    return path


def kubeconfig_with(user, folder, name, *rules, everywhere=None):
    """Of somebody who has only these rights in the user's namespace, and the ClusterRole `everywhere`."""
    account = user.create(SERVICE_ACCOUNT, name)
    subject = {"kind": "ServiceAccount", "name": name, "namespace": user.namespace}
    apply_all(user.hub, grant(name, subject, rules, user.namespace))
    if everywhere:
        role = {"apiGroup": CLUSTER_ROLE.group, "kind": CLUSTER_ROLE.kind, "name": everywhere}
        user.create(CLUSTER_ROLE_BINDING, f"{user.namespace}-{name}", roleRef=role, subjects=[subject])
    request = {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "metadata": account["metadata"],
    }
    token = user.hub.create(SERVICE_ACCOUNT, request, subresource="token")["status"]["token"]
    cluster = Credentials(read_kubeconfig(user.fleet.kubeconfig())).cluster
    (path := folder / f"{name}.kubeconfig").write_text(
        json.dumps(single_context(name, cluster, {"token": token}))
    )
    return path
