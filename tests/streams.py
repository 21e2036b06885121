"""A fleet with `exec` and `port-forward` on, and their commands as processes."""

import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from http.client import HTTPException

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.client.jobs import Job
from dispatcher.client.streams import JobStreams
from dispatcher.kube.resource import CLUSTER_ROLE, ROLE_BINDING
from dispatcher.setup.applying import delete_all
from dispatcher.setup.join import JoinOptions, join
from dispatcher.setup.streams import stream_objects
from dispatcher.streams.protocol import EXEC
from jobkinds import kind_of
from tests.commands import SEE_JOBS, kubeconfig_with
from tests.waiting import eventually

SERVE = (
    "trap 'exit 143' TERM; echo $HOSTNAME $DISPATCHER_ATTEMPT > /tmp/index.html; httpd -p 8080 -h /tmp; "
    "until [ -e /tmp/done ]; do sleep 0.2; done"
)


@contextmanager
def members_with_streams(fleet, *members):
    """For a hub that has them on. Afterwards they are off everywhere."""
    hub = HubClient(fleet.kubeconfig())

    def rejoin(streams):
        for name in members:
            join(hub, name, fleet.kubeconfig(name), JoinOptions(copy_roles=True, streams=streams))

    rejoin(True)
    yield
    rejoin(False)
    delete_all(fleet.api(), stream_objects())


def debugger(user, folder, name="debugger"):
    """The kubeconfig of somebody with that role in the user's namespace, by the binding `NAME-streams`."""
    kubeconfig = kubeconfig_with(user, folder, name, *SEE_JOBS)
    role = {"apiGroup": CLUSTER_ROLE.group, "kind": CLUSTER_ROLE.kind, "name": "fleet-dispatcher-debugger"}
    subject = {"kind": "ServiceAccount", "name": name, "namespace": user.namespace}
    user.create(ROLE_BINDING, f"{name}-streams", roleRef=role, subjects=[subject])
    eventually(lambda: HubClient(kubeconfig).may("create", names.STREAMS_GROUP, "jobs/exec", user.namespace))
    return kubeconfig


def streams_to(job, kubeconfig, kind=EXEC, **which):
    named = Job(kind=kind_of(job).name, name=job["metadata"]["name"], namespace=job["metadata"]["namespace"])
    return JobStreams(HubClient(kubeconfig), named, kind, **which)


def command_line(kubeconfig, namespace, *arguments):
    scope = "--kubeconfig", kubeconfig, "-n", namespace
    return [sys.executable, "-m", "dispatcher", *map(str, (*scope, *arguments))]


@contextmanager
def started(command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


class Forward:
    """A running `port-forward`."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        eventually(lambda: "note:" in self.output or process.poll() is not None)
        found = re.findall(r"Forwarding from 127.0.0.1:(\d+) -> (\d+)", self.output)
        assert found, self.output
        self.ports = {int(remote): int(local) for local, remote in found}

    @property
    def output(self):
        return self._log.read_text()

    def says(self, words):
        def said():
            assert words in self.output, self.output
            return True

        eventually(said)

    def fetch(self, path="/", port=8080):
        """None if the connection is closed on us."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError, HTTPException):
            return opener.open(f"http://127.0.0.1:{self.ports[port]}{path}", timeout=60).read()


@contextmanager
def forwarding(command, log):
    with log.open("w") as file, started(command, stdout=file, stderr=file) as process:
        yield Forward(process, log)
