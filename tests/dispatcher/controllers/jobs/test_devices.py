"""Jobs that claim devices, on members whose real scheduler allocates them."""

from dispatcher.api import names
from dispatcher.api.crd import schemaless_crd
from dispatcher.client.hub import HubClient
from dispatcher.kube.resource import (
    CLUSTER_ROLE,
    CRD,
    DEVICE_CLASS,
    NAMESPACE,
    POD,
    RESOURCE_CLAIM,
    RESOURCE_CLAIM_TEMPLATE,
    RESOURCE_SLICE,
    SERVICE_ACCOUNT,
    Resource,
)
from dispatcher.kube.scheme import FLEET_QUEUE, MEMBER_CLUSTER
from dispatcher.sandbox.programs import MANAGER, SCHEDULER
from dispatcher.setup.join import JoinOptions, join
from jobkinds.devices import CHANNEL_CLASS
from jobkinds.inputs import COMPUTE_DOMAIN
from tests.commands import commands_of, saved
from tests.devices import (
    DRIVER,
    claim_template,
    claiming,
    compute_domain,
    device_class,
    option,
    resource_claim,
    resource_slice,
)
from tests.dispatcher.planning.devices import test_selectors as selectors
from tests.jobs import GPU, batch, jobset, pytorch, replicated
from tests.waiting import eventually

CHANNELS = "compute-domain.nvidia.com"
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"


def create(user, resource, manifest, cluster="hub"):
    return user.create(resource, manifest["metadata"]["name"], cluster, spec=manifest["spec"])


def on_member(user, cluster, **metadata):
    user.create(NAMESPACE, user.namespace, cluster, metadata=metadata)
    eventually(lambda: user.fleet.api(cluster).find(SERVICE_ACCOUNT, "default", user.namespace))


def add_pod(user, name, cluster, cpu=0, **spec):
    container = {"name": "main", "image": "example.com/rival", "resources": {"requests": {"cpu": cpu}}}
    return user.create(POD, name, cluster, spec={"containers": [container], **spec})


def nodes_of(user, job, cluster):
    return sorted(pod["spec"]["nodeName"] for pod in user.pods(job, cluster))


def has_charge(user, queue, gpus):
    status = lambda: user.hub.get(FLEET_QUEUE, queue).get("status", {})  # noqa: E731
    return eventually(lambda: str(status().get("used", {}).get(GPU, 0)) == str(gpus))


def nothing_is_left(user, *clusters):
    def left():
        kinds, namespaces = (
            (RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE),
            (user.namespace, names.SYSTEM_NAMESPACE),
        )
        return [
            each for c in clusters for k in kinds for n in namespaces for each in user.fleet.api(c).list(k, n)
        ]

    return eventually(lambda: not left())


def test_a_gang_gets_matching_devices_within_its_limit_through_a_restart_and_a_failover(user, controller):
    user.fleet.publish_gpus("west", "west-1", "west-2", model="A100")
    user.fleet.publish_gpus("west", "west-3", "west-4")
    create(user, RESOURCE_CLAIM_TEMPLATE, claim_template("large", option(4, LARGE)))
    queue, closed = user.queue(limit={GPU: 24}), user.queue("closed", limit={GPU: 0})
    refused, first = (
        user.submit(pytorch(name, gpus=0, pod=claiming("large"), queue=name)) for name in (closed, queue)
    )
    assert user.reaches(first, "Running", cluster="west").placement.mode == "Reserve"
    assert set(nodes_of(user, first, "west")) == {"west-3", "west-4"}
    assert user.waits_for(refused, GPU).obstacles[0].code == "ExceedsLimit"

    second = user.submit(batch("second", gpus=0, pod=claiming("large"), queue=queue))
    waiting = user.waits_for(second, "devices for 1 of 2")
    assert {each.cluster: each.code for each in waiting.obstacles}["east"] == "MissingDeviceClass"
    controller.kill()
    controller.start()
    has_charge(user, queue, 12)
    status = lambda: user.hub.get(MEMBER_CLUSTER, "west")["status"]  # noqa: E731
    eventually(lambda: (status()["capacity"][GPU], status()["free"][GPU]) == ("32", "20"))

    user.edit(second, {"spec": {"suspend": True}})
    user.reaches(second, "Suspended")
    user.fleet.publish_gpus("east", "east-1", "east-2")
    user.fleet.reclaim("west", "west-4")
    user.reaches(first, "Running", cluster="east", attempt=2)
    has_charge(user, queue, 12)

    # It waits for its devices to come free, and then shares the template.
    user.set_member("west", unschedulable=True)
    user.edit(second, {"spec": {"suspend": False}})
    user.waits_for(second, "devices for 1 of 2")
    user.finish(first)
    user.reaches(second, "Running", cluster="east")
    has_charge(user, queue, 8)
    for job in (first, second):
        user.delete(job)
    nothing_is_left(user, "east", "west")


def test_a_template_never_changes_under_a_job_and_a_shared_claim_is_charged_once(user):
    user.fleet.publish_gpus("west")
    on_member(user, "west")
    queue, closed = user.queue(limit={GPU: 24}), user.queue("closed", limit={GPU: 0})
    create(user, RESOURCE_CLAIM, resource_claim("eight", option(8)), "west")
    create(user, RESOURCE_CLAIM_TEMPLATE, claim_template("gpus", option(1)))
    refused, sharing = (
        user.submit(batch(name, 3, 0, pod=claiming(shared=["eight"]), queue=name)) for name in (closed, queue)
    )
    old = user.submit(batch("old", 1, 0, pod=claiming("gpus"), queue=queue))
    for job in (sharing, old):
        user.reaches(job, "Running")
    assert len(set(nodes_of(user, sharing, "west"))) == 1
    assert user.waits_for(refused, GPU).obstacles[0].code == "ExceedsLimit"
    has_charge(user, queue, 9)
    assert f"32 of {DRIVER}, charged as {GPU}" in " ".join(commands_of(user)("doctor", code=None).out.split())

    user.hub.delete(RESOURCE_CLAIM_TEMPLATE, "gpus", user.namespace)
    create(user, RESOURCE_CLAIM_TEMPLATE, claim_template("gpus", option(8)))
    new = user.submit(batch("new", 1, 0, pod=claiming("gpus"), queue=queue))
    user.waits_for(new, "an earlier version")
    user.finish(old)
    user.reaches(new, "Running")
    has_charge(user, queue, 16)
    claims = user.fleet.api("west").list(RESOURCE_CLAIM, user.namespace)
    [own] = [each for each in claims if each["metadata"]["name"].startswith("new-")]
    assert len(own["status"]["allocation"]["devices"]["results"]) == 8


def test_a_member_joined_without_the_rights_turns_away_only_the_jobs_that_claim(user, controller, tmp_path):
    west = user.fleet.api("west")
    user.fleet.publish_gpus("west", "west-1")
    [role] = [
        each
        for each in west.list(CLUSTER_ROLE)
        if each["metadata"]["name"].startswith("fleet-dispatcher-hub")
    ]
    earlier = [rule for rule in role["rules"] if not rule["apiGroups"][0].startswith("resource.")]
    controller.stop()
    west.patch(CLUSTER_ROLE, role["metadata"]["name"], None, {"rules": earlier})
    try:
        controller.start()
        # One file brings the queue, the template and the job.
        queue = {"apiVersion": FLEET_QUEUE.api_version, "kind": FLEET_QUEUE.kind, "spec": {}}
        queue["metadata"] = {"name": user.namespace}
        job = batch("claims", gpus=0, pod=claiming("gpus"), queue=user.namespace)
        user.created.append(("hub", FLEET_QUEUE, user.namespace, None))
        commands_of(user)("submit", saved(tmp_path, queue, claim_template("gpus", option()), job))
        job["metadata"]["namespace"] = user.namespace
        user.submitted.append(job := user.job(job))
        user.waits_for(job, "repeat `dispatcher join`")
        user.reaches(user.submit(batch(clusters=f"{names.CLUSTER}=west")), "Running")
    finally:
        join(
            HubClient(user.fleet.kubeconfig()),
            "west",
            user.fleet.kubeconfig("west"),
            JoinOptions(copy_roles=True),
        )
    user.reaches(job, "Running", cluster="west")


def test_a_compute_domain_travels_in_place_of_its_template(user):
    west, domains = user.fleet.api("west"), Resource(*COMPUTE_DOMAIN)
    definition = schemaless_crd(domains.api_version, domains.kind, domains.plural)
    create(user, CRD, definition, "west")
    create(user, DEVICE_CLASS, device_class(CHANNEL_CLASS, f"device.driver == '{CHANNELS}'"), "west")
    for node in ("west-2", "west-4"):
        create(user, RESOURCE_SLICE, resource_slice(node, [{"name": "channel-0"}], driver=CHANNELS), "west")
    create(user, domains, compute_domain("nvlink", "channel"))
    job = user.submit(jobset(replicated("worker", 2, gpus=4, **claiming("channel"))))

    # What NVIDIA's controller does.
    domain = eventually(lambda: west.find(domains, "nvlink", user.namespace))
    assert domain["spec"]["channel"]["resourceClaimTemplate"]["name"] == "channel"
    create(user, RESOURCE_CLAIM_TEMPLATE, claim_template("channel", option(of=CHANNEL_CLASS)), "west")

    assert user.reaches(job, "Running").placement.mode == "Reserve"
    assert nodes_of(user, job, "west") == ["west-2", "west-4"]
    user.delete(job)
    eventually(lambda: not west.find(domains, "nvlink", user.namespace))


def test_placeholders_keep_a_rival_off_the_devices_until_the_jobs_pods_exist(user):
    fleet, west = user.fleet, user.fleet.api("west")
    fleet.publish_gpus("west", "west-1")
    on_member(user, "west")
    create(user, RESOURCE_CLAIM, resource_claim("rival", option(1)), "west")
    create(user, RESOURCE_CLAIM_TEMPLATE, claim_template("gpus", option(4)))
    # The placeholders get their claims and then their devices, and no Job controller makes the job's pods.
    fleet.freeze("west", SCHEDULER)
    job = batch(gpus=0, pod=claiming("gpus"))
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "48"
    job = user.submit(job)
    [held] = eventually(lambda: user.pods(job, "west", placeholders=True))
    status = lambda: west.get(POD, held["metadata"]["name"], names.SYSTEM_NAMESPACE)["status"]  # noqa: E731
    eventually(lambda: len(status().get("resourceClaimStatuses", ())) == 2)
    fleet.freeze("west", MANAGER)
    fleet.thaw("west", SCHEDULER)
    user.reaches(job, "Starting")

    add_pod(user, "rival", "west", cpu=0, **claiming(shared=["rival"]))
    said = lambda: west.get(POD, "rival", user.namespace)["status"].get("conditions", ())  # noqa: E731
    eventually(lambda: any("cannot allocate all claims" in each.get("message", "") for each in said()))

    # That one could win the hand-over. One that needs any of the job's other room can't.
    west.delete(POD, "rival", user.namespace)
    add_pod(user, "needy", "west", cpu=1, **claiming(shared=["rival"]))
    fleet.thaw("west", MANAGER)
    user.reaches(job, "Running", attempt=1)


def test_the_scheduler_selects_the_devices_that_we_do(user):
    """Admin access takes no device, so each claim of all that match can be allocated."""
    west, cases = user.fleet.api("west"), [each for each in selectors.CASES if each[1]]
    on_member(user, "west", labels={"resource.kubernetes.io/admin-access": "true"})
    user.fleet.publish_gpus("west", "west-1")
    devices = {"spec": {"devices": selectors.SLICE["spec"]["devices"]}}
    west.patch(RESOURCE_SLICE, f"west-1-{DRIVER}", None, devices)
    user.create(DEVICE_CLASS, user.namespace, "west", spec={})
    for n, (expression, _) in enumerate(cases):
        claim = resource_claim(f"c{n}", option("All", expression, of=user.namespace, adminAccess=True))
        create(user, RESOURCE_CLAIM, claim, "west")
        add_pod(user, f"p{n}", "west", **claiming(shared=[f"c{n}"]))

    for n, (expression, expected) in enumerate(cases):
        found = eventually(
            lambda n=n: west.get(RESOURCE_CLAIM, f"c{n}", user.namespace)["status"].get("allocation")
        )
        assert " ".join(each["device"] for each in found["devices"]["results"]) == expected, expression
