"""Kinds that are declared, edited and deleted under a running controller."""

import copy

import pytest

from dispatcher import Client
from dispatcher.api import names
from dispatcher.api.crd import schemaless_crd
from dispatcher.declarations import shipped_manifest
from dispatcher.kube.errors import Forbidden, Invalid
from dispatcher.kube.resource import ADMISSION_POLICY, CLUSTER_ROLE, CRD, NAMESPACE, POD
from dispatcher.kube.scheme import DECLARED_KIND, DISPATCH, job_resource
from dispatcher.lifecycle.podsecurity import ENFORCE
from dispatcher.manifests import load_manifests
from dispatcher.setup.declared import object_name
from jobkinds import KINDS
from jobkinds.conditions import conditions_of
from tests.commands import commands_of, findings, saved
from tests.jobkinds.builders import DATA
from tests.jobkinds.declared.builders import (
    LISTED,
    PADDLE,
    PHASE,
    VOLCANO,
    declaration,
    declared,
    job_of,
    paddle,
    role,
    task,
    volcano,
)
from tests.jobs import batch, template
from tests.waiting import eventually

OTHER = declared()
VOLCANO_NAME, PADDLE_NAME, OTHER_NAME = (kind.declaration.resource_name for kind in (VOLCANO, PADDLE, OTHER))
VOLCANO_CRD = DATA / "newer-crds" / "batch.volcano.sh_jobs.yaml"


def join(user, *members):
    for name in members:
        commands_of(user)("join", name, "--member-kubeconfig", user.fleet.kubeconfig(name), "--copy-roles")


def says(user, name, condition, words):
    """Waits until the declaration's condition has these words as its reason or in its message."""

    def check():
        found = conditions_of(user.hub.get(DECLARED_KIND, name).get("status")).get(condition, {})
        assert words == found.get("reason") or words in found.get("message", ""), found
        return True

    eventually(check)


@pytest.fixture
def run(user):
    """Afterwards the jobs and declarations are deleted, and the hub and east are as they were."""
    with KINDS.declaring([VOLCANO, PADDLE]):
        try:
            yield commands_of(user)
            for job in user.submitted:
                user.delete(job)
            eventually(lambda: not user.hub.list(DISPATCH, user.namespace))
            assert not [name for job in user.submitted for name in user.left_behind(job)]
        finally:
            user.submitted.clear()
            for name in (VOLCANO_NAME, PADDLE_NAME, OTHER_NAME):
                user.hub.delete(CRD, name)
                user.hub.delete(DECLARED_KIND, name)
    eventually(lambda: not user.hub.list(DECLARED_KIND))
    commands_of(user)("install")
    join(user, "east")
    assert not any(user.hub.find(ADMISSION_POLICY, object_name(kind)) for kind in (VOLCANO, PADDLE))


def test_the_hub_refuses_a_bad_declaration_by_its_field(installed):
    for manifest, field in (
        (declaration("rbac.authorization.k8s.io"), "spec.group"),
        (declaration("kubeflow.org", "TFJob", "tfjobs"), "spec.plural"),
        (declaration() | {"metadata": {"name": "mine"}}, "metadata.name"),
        (declaration(roles=[LISTED | {"path": "$.spec"}]), "spec.roles[0].path"),
        (declaration(roles=[LISTED | {"form": "Single"}]), "spec.roles[0].name"),
        (declaration(status=PHASE | {"conditionsPath": "status.conditions"}), "spec.status.phasePath"),
    ):
        with pytest.raises(Invalid) as caught:
            installed.api().create(DECLARED_KIND, manifest, dry_run=True)
        assert field in caught.value.message


def test_both_shipped_kinds_from_their_declaration_through_a_failover_to_its_deletion(
    user, run, controller, tmp_path
):
    hub, staged = user.hub, volcano(task("main", 1, "ps"), task("ps", 2), name="train", minAvailable=2)
    staged["spec"]["tasks"][0]["policies"] = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    file = saved(tmp_path, staged)
    assert "dispatcher install --kind volcano" in run("submit", file, code=1).err

    # Declared, it still lacks what `install` and `join` give.
    hub.create(DECLARED_KIND, shipped_manifest("volcano"))
    says(user, VOLCANO_NAME, "Served", f"the hub lacks the CRD {VOLCANO_NAME}; run `dispatcher install`")
    assert "isn't served: the hub lacks the CRD" in run("submit", file, code=1).err
    assert findings(user)["hub", "kinds"]["result"] == "problem"
    if VOLCANO_CRD.exists():
        hub.request(
            "POST", CRD.path(), params={"fieldManager": "volcano"}, body=load_manifests(VOLCANO_CRD)[0]
        )
    run("install", "--kind", "paddle")
    for name in (VOLCANO_NAME, PADDLE_NAME):
        says(user, name, "Served", "Served")
    run("submit", file)
    user.submitted.append(vcjob := hub.get(job_resource(VOLCANO), "train", user.namespace))
    padded, namesake = user.submit(paddle("pad")), user.submit(batch("train", 1))
    assert user.waits_for(vcjob, "may not watch jobs.batch.volcano.sh").reason_code == "MissingRight"
    user.reaches(namesake, "Running")
    join(user, "east")
    assert user.reaches(vcjob, "Running", cluster="east").placement.mode == "Check"
    assert user.reaches(padded, "Running", cluster="east").placement.mode == "Reserve"
    assert len(user.pods(vcjob, "east")) == 3

    # Released spellings still mean the batch Job.
    assert [run("get", f"{word}/train", "-o", "json").json["kind"] for word in ("job", "vcjob")] == [
        "Job",
        "Job.batch.volcano.sh",
    ]
    assert "say job.batch.volcano.sh/train or job/train" in run("why", "train", code=1).err
    assert user.dispatch(vcjob).name == "job.batch.volcano.sh-train"
    with Client(user.fleet.kubeconfig(), namespace=user.namespace) as client:
        listed = {str(each): each for each in client.jobs(selector=names.QUEUE)}
        assert listed.keys() == {"job/train", "job.batch.volcano.sh/train", "paddlejob/pad"}
        [pod] = {line.pod for line in client.logs(listed["job.batch.volcano.sh/train"], role="ps", index=1)}
        assert pod == "train-ps-1"

    def hub_refuses_its_pods():
        metadata = {"name": "stray", "namespace": user.namespace, "labels": {VOLCANO.job_name_label: "x"}}
        try:
            hub.create(POD, template("main") | {"metadata": metadata}, dry_run=True)
        except (Forbidden, Invalid) as error:
            return "runs no job's pods" in error.message

    eventually(hub_refuses_its_pods)

    # Neither an edit that would end them, nor a bad one, nor a deletion, nor a restart disturbs the jobs.
    pods = {each["metadata"]["uid"] for job in (vcjob, padded) for each in user.pods(job, "east")}
    hub.patch(
        DECLARED_KIND, VOLCANO_NAME, None, {"spec": {"status": {"running": None, "failed": ["Running"]}}}
    )
    says(user, VOLCANO_NAME, "Accepted", "WouldDisturbJobs")
    hub.patch(DECLARED_KIND, VOLCANO_NAME, None, {"spec": {"ttlPath": "spec.tasks"}})
    says(user, VOLCANO_NAME, "Accepted", "spec.ttlPath: would take a role")
    hub.delete(DECLARED_KIND, VOLCANO_NAME)
    says(user, VOLCANO_NAME, "Served", "its one job is deleted")
    controller.kill()
    controller.start()
    late = user.submit(volcano(task("a"), name="late"))
    assert "takes no new job" in run("get", "late", "-o", "json").json["reason"]

    # A good edit reaches a job that waits.
    wrong = paddle("wrong")
    for each in wrong["spec"]["paddleReplicaSpecs"].values():
        each["template"]["spec"]["containers"][0]["name"] = "main"
    user.waits_for(wrong := user.submit(wrong), "has no container named 'paddle'")
    roles = copy.deepcopy(shipped_manifest("paddle")["spec"]["roles"])
    del roles[0]["container"]
    hub.patch(DECLARED_KIND, PADDLE_NAME, None, {"spec": {"roles": roles}})
    user.reaches(wrong, "Running")
    assert pods == {each["metadata"]["uid"] for job in (vcjob, padded) for each in user.pods(job, "east")}

    for node in {user.node_of("east", pod) for pod in ("train-ps-0", "pad-worker-1")}:
        user.fleet.reclaim("east", node)
    for job in (vcjob, padded):
        user.reaches(job, "Running", attempt=2, failovers=1)
    eventually(lambda: user.job(vcjob)["status"].get("running") == 3)

    run("suspend", "vcjob/train")
    user.reaches(vcjob, "Suspended")
    assert not user.job(vcjob, "east") and user.dispatch(namesake).status.phase != "Suspended"
    run("resume", "vcjob/train")
    user.reaches(vcjob, "Running", attempt=3)
    user.fleet.finish("east", user.namespace, "train-main-0")
    user.reaches(vcjob, "Succeeded")
    user.finish(padded)
    eventually(lambda: user.job(vcjob)["status"]["state"]["phase"] == "Completed")
    eventually(lambda: user.job(padded)["status"]["conditions"][-1]["type"] == "Succeeded")
    assert not user.dispatch(late)

    user.delete(vcjob)
    eventually(lambda: not hub.find(DECLARED_KIND, VOLCANO_NAME))
    assert not user.left_behind(vcjob)


def test_an_unfit_member_pod_security_own_restarts_and_a_lost_declaration(user, run, controller, tmp_path):
    # On east, the third kind's CRD is of something else.
    crd = schemaless_crd(OTHER.api_version, OTHER.kind, OTHER.plural)
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {"type": "object"}
    user.create(CRD, OTHER_NAME, "east", spec=crd["spec"])
    run("install", "--kind", "volcano", "--kind", saved(tmp_path, declaration()))
    join(user, "east")
    roles = user.fleet.api("east").list(CLUSTER_ROLE, labels="app.kubernetes.io/part-of=fleet-dispatcher")
    assert VOLCANO.group in str(roles) and OTHER.group not in str(roles)
    other = job_of(OTHER, "other", groups=[role(name="a")])
    user.hub.create(
        job_resource(OTHER), other | {"metadata": other["metadata"] | {"namespace": user.namespace}}
    )
    eventually(lambda: f"the CRD {OTHER_NAME} has no array at spec.groups" in run("why", "other").out)
    run("delete", "other")

    user.hub.patch(NAMESPACE, user.namespace, None, {"metadata": {"labels": {ENFORCE: "baseline"}}})
    privileged = volcano(task("a"), task("b"), name="privileged")
    privileged["spec"]["tasks"][1]["template"]["spec"]["hostPID"] = True
    user.waits_for(user.submit(privileged), "spec.tasks[1].template")

    policies = [{"event": "PodFailed", "action": "RestartJob"}]
    job = user.submit(volcano(task("a", 2), maxRetry=2, policies=policies))
    user.reaches(job, "Running")
    user.fleet.finish("east", user.namespace, "job-a-0", 7)
    user.reaches(job, "Running", attempt=2, failovers=0)
    pods = {each["metadata"]["uid"] for each in user.pods(job, "east")}

    controller.kill()
    user.hub.patch(DECLARED_KIND, VOLCANO_NAME, None, {"metadata": {"finalizers": None}})
    user.hub.delete(DECLARED_KIND, VOLCANO_NAME)
    controller.start()
    assert "whose declaration is gone" in run("doctor", "--no-probe", code=1).out
    user.hub.create(DECLARED_KIND, shipped_manifest("volcano"))
    says(user, VOLCANO_NAME, "Served", "Served")
    assert pods == {each["metadata"]["uid"] for each in user.pods(job, "east")}

    user.fleet.finish("east", user.namespace, "job-a-1", 7)
    assert "job-a-1 exited with code 7" in user.reaches(job, "Failed", attempt=2).reason
