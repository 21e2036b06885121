"""Runs MultiKueue on a sandbox, from a binary and CRDs that you bring, with one queue and no webhooks."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dispatcher.kube.resource import CRD, NAMESPACE, SECRET, Resource
from dispatcher.manifests import load_manifests
from dispatcher.sandbox import Sandbox
from dispatcher.sandbox.pki import write_authority
from tests.jobs import GPU
from tests.ports import free_port
from tests.waiting import eventually

SYSTEM, QUEUE, CONTROLLER = "kueue-system", "race", "kueue.x-k8s.io/multikueue"
# As Kueue ships them.
CONCURRENCY = {
    "Job.batch": 5,
    "Workload.kueue.x-k8s.io": 10,
    "LocalQueue.kueue.x-k8s.io": 5,
    "ClusterQueue.kueue.x-k8s.io": 5,
}


def as_kueue_job(job: dict) -> dict:
    """What its webhook would do."""
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": QUEUE}
    job["spec"] |= {"suspend": True, "managedBy": CONTROLLER}
    return job


@contextmanager
def multikueue(fleet: Sandbox, binary: Path, crds: Path, namespace: str) -> Iterator[None]:
    certificates = fleet.folder / "kueue-certificates"
    certificates.mkdir()
    write_authority(certificates, "tls")
    with ExitStack() as running:
        for cluster in (*fleet.members, "hub"):
            _install(fleet, cluster, crds)
            _make_queue(fleet, cluster, namespace)
            running.enter_context(_controller(fleet, cluster, binary, certificates))
        _connect_members(fleet)
        try:
            eventually(lambda: _is_true(fleet.api().get(_kind("ClusterQueue"), QUEUE), "Active"), timeout=120)
        except AssertionError:
            raise SystemExit(f"Kueue didn't start:\n{fleet.log('hub-kueue').read_text()[-2000:]}") from None
        yield


def _kind(kind: str) -> Resource:
    namespaced = kind in ("LocalQueue", "Workload")
    return Resource("kueue.x-k8s.io", "v1beta2", f"{kind.lower()}s", kind, namespaced)


WORKLOAD = _kind("Workload")


def _create(
    fleet: Sandbox, cluster: str, kind: str, name: str, spec: dict, namespace: str | None = None
) -> None:
    body = {
        "apiVersion": _kind(kind).api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
    }
    fleet.api(cluster).create(_kind(kind), body | {"spec": spec})


def _is_true(manifest: dict, condition: str) -> bool:
    return any(
        (each["type"], each["status"]) == (condition, "True")
        for each in manifest["status"]["conditions"] or ()
    )


def _install(fleet: Sandbox, cluster: str, crds: Path) -> None:
    api = fleet.api(cluster)
    api.create(NAMESPACE, {"metadata": {"name": SYSTEM}})
    for file in sorted(crds.glob("*.yaml")):
        for crd in load_manifests(file):
            name = api.create(CRD, crd)["metadata"]["name"]
            eventually(lambda name=name: _is_true(api.get(CRD, name), "Established"))


def _make_queue(fleet: Sandbox, cluster: str, namespace: str) -> None:
    # Kueue goes by quota and not by nodes. With more than it has, one member would take every job.
    members = fleet.members.values() if cluster == "hub" else [fleet.members[cluster]]
    gpus = sum(node.gpus for member in members for node in member.nodes)
    amounts = {"cpu": "1P", "memory": "1P", GPU: gpus}
    quotas = [{"name": name, "nominalQuota": amount} for name, amount in amounts.items()]
    group = {"coveredResources": ["cpu", "memory", GPU], "flavors": [{"name": QUEUE, "resources": quotas}]}
    checks = {"admissionChecksStrategy": {"admissionChecks": [{"name": QUEUE}]}} if cluster == "hub" else {}
    _create(fleet, cluster, "ResourceFlavor", QUEUE, {})
    _create(
        fleet, cluster, "ClusterQueue", QUEUE, {"namespaceSelector": {}, "resourceGroups": [group], **checks}
    )
    _create(fleet, cluster, "LocalQueue", QUEUE, {"clusterQueue": QUEUE}, namespace)


def _connect_members(fleet: Sandbox) -> None:
    for member in fleet.members:
        kubeconfig = {"kubeconfig": fleet.kubeconfig(member, direct=True).read_text()}
        fleet.api().create(
            SECRET, {"metadata": {"name": member, "namespace": SYSTEM}, "stringData": kubeconfig}
        )
        source = {"kubeConfig": {"locationType": "Secret", "location": member}}
        _create(fleet, "hub", "MultiKueueCluster", member, {"clusterSource": source})
    _create(fleet, "hub", "MultiKueueConfig", QUEUE, {"clusters": list(fleet.members)})
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": QUEUE}
    _create(fleet, "hub", "AdmissionCheck", QUEUE, {"controllerName": CONTROLLER, "parameters": parameters})


@contextmanager
def _controller(fleet: Sandbox, cluster: str, binary: Path, certificates: Path) -> Iterator[None]:
    configuration = fleet.folder / f"{cluster}-kueue.json"
    settings = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": SYSTEM,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": f"127.0.0.1:{free_port()}"},
        "webhook": {"host": "127.0.0.1", "port": free_port(), "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "featureGates": {"VisibilityOnDemand": False},
        "controller": {"groupKindConcurrency": CONCURRENCY},
        "clientConnection": {"qps": 300, "burst": 500},
        "integrations": {"frameworks": ["batch/job"]},
    }
    configuration.write_text(json.dumps(settings))
    # The sandbox's etcd can't serve streaming lists.
    env = os.environ | {
        "KUBECONFIG": str(fleet.kubeconfig(cluster, direct=True)),
        "KUBE_FEATURE_WatchListClient": "false",
    }
    with fleet.log(f"{cluster}-kueue").open("w") as log:
        process = subprocess.Popen([binary, "--config", configuration], env=env, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()
