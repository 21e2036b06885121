"""A member is asked before a job holds room there."""

import re
import socket

import pytest

from dispatcher.api import names
from dispatcher.kube.errors import ApiError
from dispatcher.kube.resource import ADMISSION_BINDING, ADMISSION_POLICY, JOB, NAMESPACE, POD, Resource
from dispatcher.sandbox.real.operators import webhook
from dispatcher.setup.admission import deny_policy
from tests import jobs
from tests.commands import commands_of, saved
from tests.waiting import eventually

ON_EAST = f"{names.CLUSTER}=east"
WEBHOOKS = Resource(
    ADMISSION_POLICY.group, "v1", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", False
)


def batch(name, *args, clusters=ON_EAST, **options):
    job = jobs.batch(name, pods=1, clusters=clusters, **options)
    job["spec"]["template"]["spec"]["containers"][0]["args"] = list(args)
    return job


def creations(user, cluster, resource, *, dry_run):
    counts = re.findall(
        rf'^apiserver_request_total{{.*dry_run="{"All" * dry_run}".*resource="{resource}".*"POST".* (\d+)$',
        user.fleet.api(cluster).request("GET", "/metrics").decode(),
        re.MULTILINE,
    )
    return sum(map(int, counts))


def once_east_refuses(user, resource, spec):
    body = {"metadata": {"name": "probe", "namespace": user.namespace}, "spec": spec}

    def refuses():
        try:
            user.fleet.api("east").create(resource, body, dry_run=True)
        except ApiError as error:
            return user.namespace in error.message

    eventually(refuses)


def refused(user, job, words, members=1):
    def obstacles():
        found = user.reaches(job, "Queued", timeout=15).obstacles
        return len(said := [each for each in found if words in each.message]) == members and said

    return eventually(obstacles, timeout=15)


def test_what_no_member_takes_waits_for_an_edit_and_holds_nothing(user, tmp_path):
    typo = jobs.pytorch("typo", 1, pod={"nodeSelecter": {"pool": "a100"}})
    unmounted = jobs.pytorch("unmounted", 0)
    pod = unmounted["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]
    pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    cli, everywhere = commands_of(user), len(user.fleet.members)

    checked = cli("check", saved(tmp_path, typo, unmounted, jobs.pytorch()), code=1).out
    assert checked.count("nodeSelecter") == checked.count('Not found: "data"') == everywhere
    assert checked.count("fits now") == everywhere
    assert not user.fleet.api("east").find(NAMESPACE, user.namespace)

    before = creations(user, "east", "pods", dry_run=False)
    typo, unmounted = user.submit(typo), user.submit(unmounted)
    for job, words in ((typo, "nodeSelecter"), (unmounted, 'Not found: "data"')):
        assert all(each.permanent for each in refused(user, job, words, everywhere))
    assert creations(user, "east", "pods", dry_run=False) == before, "not even a placeholder"
    assert "its Master pod was refused" in cli("why", "unmounted").out

    volumes = {"template": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}}
    user.edit(unmounted, {"spec": {"pytorchReplicaSpecs": {"Master": volumes}}})
    user.reaches(unmounted, "Running", attempt=1)


def test_a_policy_stops_only_the_jobs_that_it_is_about_and_is_asked_seldom(user):
    user.reaches(user.submit(batch("before", "--unsafe")), "Running")
    rules = {
        "not that flag": "!('--unsafe' in object.spec.containers[0].?args.orValue([]))",
        "not that job": "!object.metadata.name.startsWith('banned')",
    }
    checks = (
        {"expression": f"request.namespace != '{user.namespace}' || {rule}", "message": message}
        for message, rule in rules.items()
    )
    policy, binding = deny_policy(user.namespace, POD, ["CREATE"], *checks)
    user.create(ADMISSION_POLICY, user.namespace, "east", spec=policy["spec"])
    user.create(ADMISSION_BINDING, user.namespace, "east", spec=binding["spec"])
    once_east_refuses(user, POD, batch("probe", "--unsafe")["spec"]["template"]["spec"])

    # Its shape was accepted a moment ago, so it is found out only by getting no pods.
    late = user.submit(batch("late", "--unsafe"))
    eventually(lambda: user.job(late, "east"))
    assert refused(user, user.submit(batch("banned", gpus=2)), "not that job")[0].permanent
    user.reaches(user.submit(batch("allowed", gpus=2)), "Running")

    before = creations(user, "east", "pods", dry_run=True)
    for job in [user.submit(batch(f"like-{number}", "--unsafe", gpus=3)) for number in range(12)]:
        refused(user, job, "not that flag")
    assert creations(user, "east", "pods", dry_run=True) - before <= 6
    user.reaches(user.submit(batch("safe", "--safe", gpus=3)), "Running")

    assert refused(user, late, "not that flag")[0].permanent
    user.edit(late, {"metadata": {"annotations": {f"{names.GROUP}/clusters": None}}})
    assert user.reaches(late, "Running").cluster != "east"


@pytest.fixture
def break_webhook(user):
    """Gives east a webhook for the user's Jobs, at a port of ours. It returns that port's socket."""

    def register(when="true"):
        user.create(NAMESPACE, user.namespace, "east")
        url = f"https://127.0.0.1:{port.getsockname()[1]}/token"
        hook = webhook(f"{user.namespace}.example.com", url, "", JOB, "CREATE") | {"timeoutSeconds": 2}
        ours = f"request.namespace == '{user.namespace}' && ({when} || object.metadata.name == 'probe')"
        hook["matchConditions"] = [{"name": "ours", "expression": ours}]
        user.create(WEBHOOKS, user.namespace, "east", webhooks=[hook])
        once_east_refuses(user, JOB, batch("probe")["spec"])
        return port

    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield register


@pytest.mark.parametrize(("mode", "when"), [("Reserve", "true"), ("Check", "!request.dryRun")])
def test_a_webhook_that_is_down_sends_the_job_to_another_member(user, break_webhook, mode, when):
    break_webhook(when)
    job = user.submit(batch("job", gang_mode=mode))
    (obstacle,) = refused(user, job, "failed calling webhook")
    assert not obstacle.permanent and "token" not in obstacle.message
    user.edit(job, {"metadata": {"annotations": {f"{names.GROUP}/clusters": None}}})
    assert user.reaches(job, "Running", attempt=1, failovers=0).cluster != "east"


def test_a_webhook_that_hangs_is_waited_for_once_and_only_by_its_own_tenant(
    user, break_webhook, new_namespace
):
    neighbour = batch("neighbour")
    neighbour["metadata"]["namespace"] = new_namespace("hub")
    break_webhook().listen()
    before = creations(user, "east", "jobs", dry_run=True)

    first, neighbour = user.submit(batch("first")), user.submit(neighbour)

    user.reaches(neighbour, "Running")
    refused(user, first, "failed calling webhook")
    refused(user, user.submit(batch("unlike", gpus=2)), "failed calling webhook")
    assert creations(user, "east", "jobs", dry_run=True) - before == 2
    user.delete(neighbour)
    eventually(lambda: not user.dispatch(neighbour))
