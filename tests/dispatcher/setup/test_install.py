import pytest

from dispatcher.api import names
from dispatcher.client.hub import HubClient
from dispatcher.kube.calls import Call
from dispatcher.kube.errors import Invalid
from dispatcher.kube.resource import CRD, JOB, NAMESPACE, POD
from dispatcher.kube.scheme import FLEET_QUEUE
from dispatcher.setup.install import install
from tests import jobs
from tests.waiting import eventually

POD_SPEC = {"containers": [{"name": "main", "image": "example.com/train"}]}


def test_a_repeat_keeps_the_identity_an_edited_queue_and_anothers_crd(installed):
    hub, theirs = HubClient(installed.kubeconfig()), "resourcepolicies.scheduling.alibabacloud.com"
    identity = hub.identity()
    hub.api.patch(FLEET_QUEUE, "default", None, {"spec": {"weight": 7}})
    edit = {"spec": {"names": {"shortNames": ["theirs"]}}}
    merge = "application/merge-patch+json"
    hub.api.send(Call("PATCH", CRD.path(None, theirs), {"fieldManager": "another"}, edit, merge))
    try:
        again = install(hub)
        assert (again.hub_id, theirs in again.kept_crds, theirs in again.crds) == (identity, True, False)
        assert "tfjobs.kubeflow.org" in again.crds
        assert hub.api.get(FLEET_QUEUE, "default")["spec"] == {"weight": 7}
    finally:
        hub.api.patch(FLEET_QUEUE, "default", None, {"spec": {"weight": None}})
        hub.api.patch(CRD, theirs, None, {"spec": {"names": {"shortNames": None}}})


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"limit": {"cpu": "many"}}, "spec.limit.cpu"),
        ({"limit": {"cpu": -1}}, "spec.limit.cpu"),
        ({"weight": 0}, "spec.weight"),
        ({"defaults": {"gangMode": "Maybe"}}, "spec.defaults.gangMode"),
    ],
)
def test_the_hub_validates_by_the_models(installed, spec, field):
    with pytest.raises(Invalid, match=field):
        installed.api().create(FLEET_QUEUE, {"metadata": {"name": "bad"}, "spec": spec}, dry_run=True)


def refusal(hub, resource, namespace, spec, **metadata):
    body = {"metadata": {"name": "trial", "namespace": namespace, **metadata}, "spec": spec}
    try:
        hub.create(resource, body, dry_run=True)
    except Invalid as error:
        return error.message
    return ""


def test_the_hub_runs_none_of_our_work_and_all_of_its_own(installed, new_namespace):
    hub, plain, queued = installed.api(), new_namespace("hub"), new_namespace("hub")
    hub.patch(NAMESPACE, queued, None, {"metadata": {"labels": {names.QUEUE: "default"}}})
    ours = jobs.batch()["spec"]
    unmanaged = {key: value for key, value in ours.items() if key != "managedBy"}
    remedy, label = f"spec.managedBy: {names.MANAGED_BY}", {names.QUEUE: "default"}

    assert remedy in eventually(lambda: refusal(hub, JOB, queued, unmanaged))
    assert remedy in refusal(hub, JOB, plain, unmanaged, labels=label)
    assert remedy in refusal(hub, JOB, plain, unmanaged, annotations={"scheduling.x-k8s.io/suspend": "true"})
    assert not refusal(hub, JOB, queued, ours, labels=label)
    assert not refusal(hub, JOB, plain, unmanaged)

    def owned_by(api_version, kind):
        owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "1"}
        return refusal(hub, POD, plain, POD_SPEC, ownerReferences=[owner])

    assert "runs no job's pods" in owned_by("kubeflow.org/v1", "PyTorchJob")
    assert "runs no job's pods" in refusal(
        hub, POD, plain, POD_SPEC, labels={"sparkoperator.k8s.io/app-name": "a"}
    )
    assert names.QUEUE in refusal(hub, POD, queued, POD_SPEC)
    assert not owned_by("batch/v1", "Job")
