import subprocess
import sys
from pathlib import Path

import pytest

from dispatcher.kube.errors import Invalid
from dispatcher.kube.resource import DEPLOYMENT, NAMESPACE
from dispatcher.manifests import load_manifests
from dispatcher.policies.uniteddeployment.workloads import SUBSET
from dispatcher.sandbox import Node
from tests.commands import commands_of, dispatcher, saved
from tests.dispatcher.policies.builders import DYNAMIC, deployment, override, patch, propagation, seeds, thing
from tests.waiting import eventually

EXAMPLES = Path(__file__).parents[4] / "examples/policies"


def test_check_shows_where_things_would_go_and_applies_nothing(team, user, tmp_path):
    volumes = [{"name": "login", "secret": {"secretName": "login"}}]
    web, secret = (
        deployment(replicas=6, gpus=8, volumes=volumes),
        thing("v1", "Secret", "login", data={"key": "c2VzYW1l"}),
    )
    team.apply(
        web, secret, override(secret, name="mark", labelsOverrider=[{"operator": "add", "value": {"a": "b"}}])
    )
    policies = [
        propagation(web, on=["east", "west"], divide=DYNAMIC, propagateDeps=True),
        override(web, on=["west"], plaintext=[patch("/spec/template/spec/containers/0/image", "web:west")]),
    ]
    for each in policies:
        del each["metadata"]["namespace"]
    result = commands_of(user)("check", saved(tmp_path, *policies))
    assert "east: 3 replicas" in result.out and "image: web:west" in result.out
    assert "north: passed over: it is not among the members named" in result.out
    assert "key: (hidden)" in result.out and "c2VzYW1l" not in result.out
    assert not team.bindings() and not team.holders(web)


def test_the_examples_do_what_they_say(team, tmp_path):
    def kubectl(*arguments):
        command = [
            team.fleet.binary("kubectl"),
            "--kubeconfig",
            team.fleet.kubeconfig(),
            "-n",
            team.namespace,
        ]
        result = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result.stdout

    text = "---\n".join(path.read_text() for path in sorted(EXAMPLES.glob("*.yaml")))
    (path := tmp_path / "all.yaml").write_text(text.replace("search", team.namespace))
    objects = {(each["kind"], each["metadata"]["name"]): each for each in load_manifests(path)}
    team.made += [("hub", each) for each in objects.values()]
    kubectl("apply", "-f", path)

    team.runs(objects["Deployment", "embedder"], east=4, west=2)
    team.says(objects["ResourcePlacement", "ranking"], "ResourcePlacementAvailable", words="2 of 2")
    assert all(
        name == each["data"]["member"] for name, each in team.holders(objects["ConfigMap", "ranking"]).items()
    )
    subset_of = lambda pod: pod["metadata"]["labels"][SUBSET]  # noqa: E731
    eventually(lambda: team.running("north", subset_of, "app=captioner") == {"on-demand": 3, "spot": 2})
    assert "east=4,west=2" in kubectl("get", "resourcebindings")
    assert "AllWorkAreAvailable" in kubectl("describe", "resourceplacement", "ranking")


def test_the_hub_takes_every_real_policy_but_the_two_that_are_broken(team, shared):
    refusals = {}
    found = [
        (path.name, each)
        for path in sorted(shared.glob("data/policies/*/*.yaml"))
        for each in load_manifests(path)
    ]
    for name, manifest in [*found, *seeds(shared).items()]:
        resource, _, namespace = team.address(manifest)
        body = manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}
        try:
            stored = team.fleet.api().create(resource, body, dry_run=True)
            assert resource == DEPLOYMENT or stored["spec"].keys() >= manifest["spec"].keys()
        except Invalid as error:
            refusals[name] = error.message
    assert refusals.keys() == {"federated-resource-quota-enhancement-policy.yaml", "loadtest-test-crp3.yaml"}
    assert "spec.resourceSelectors: Required" in refusals["federated-resource-quota-enhancement-policy.yaml"]
    assert "IgnoredDuringExecution in body must be of type object" in refusals["loadtest-test-crp3.yaml"]


def test_the_vendors_spread_and_affinity_deployments_run_as_printed(team, shared):
    printed = seeds(shared)
    spread, together = printed["with-pod-topology-spread"], printed["with-affinity"]
    team.only_virtual_nodes("north", "abc")
    team.apply(propagation(spread, together, on=["north"], divide=DYNAMIC), spread, together)
    team.runs(spread, north=10)
    team.runs(together, north=3)
    node_of = lambda pod: pod["spec"]["nodeName"]  # noqa: E731
    assert sorted(team.running("north", node_of, "app=with-pod-topology-spread").values()) == [3, 3, 4]
    assert len(team.running("north", node_of, "app=with-affinity")) == 1


@pytest.fixture
def standalone(team, tmp_path):
    """`dispatcher subsets` on west, in the team's namespace."""
    west = team.fleet.api("west")
    west.create(NAMESPACE, {"metadata": {"name": team.namespace}})
    command = [
        "-m",
        "dispatcher",
        "subsets",
        "--kubeconfig",
        team.fleet.kubeconfig("west"),
        "-n",
        team.namespace,
    ]
    with (log := tmp_path / "subsets.log").open("w") as errors:
        process = subprocess.Popen([sys.executable, *command], stderr=errors)
    try:
        eventually(lambda: "Running the UnitedDeployments" in log.read_text())
        eventually(lambda: west.discover("apps.kruise.io/v1alpha1"))
        yield
    finally:
        process.terminate()
    assert process.wait(20) == 0 and "Traceback" not in log.read_text()


def test_subsets_gives_the_vendors_printed_counts_with_no_hub(team, shared, standalone):
    printed = seeds(shared)
    pool = "alibabacloud.com/nodepool-id"
    nodes = [
        Node("a", labels={pool: "np92019eec42004d878fcdc990fcb90000", "node": "zone-a"}),
        Node("b", labels={pool: "np011de1f2de3d48bd8a92a015fc5c0000", "node": "zone-b"}),
        Node("c", labels={"node": "zone-c"}),
        Node("virtual", virtual=True),
    ]
    team.fleet.set_nodes("west", nodes)
    where = lambda pod: (pod["metadata"]["labels"][SUBSET], pod["spec"]["nodeName"])  # noqa: E731

    team.apply(printed["ud-nginx"], printed["sample-ud"], cluster="west")
    pools = {("subset-a", "a"): 1, ("subset-b", "b"): 1, ("subset-c", "virtual"): 3}
    eventually(lambda: team.running("west", where, "app=ud-nginx") == pools)
    team.says(
        printed["ud-nginx"], "ReplicasAllocated", "False", "add up to 5, but spec.replicas is 6", "west"
    )
    zones = {("subset-a", "a"): 1, ("subset-b", "b"): 3, ("subset-c", "c"): 2}
    eventually(lambda: team.running("west", where, "app=sample") == zones)

    third, key = printed["ud-nginx (2)"], lambda pod: where(pod)[0]
    team.apply(third, cluster="west")
    eventually(lambda: team.running("west", key, f"{SUBSET} in (ecs,eci)") == {"ecs": 4, "eci": 2})
    team.fleet.api("west").patch(*team.address(third), {"spec": {"replicas": 4}}, subresource="scale")
    eventually(lambda: team.running("west", key, f"{SUBSET} in (ecs,eci)") == {"ecs": 4})


def test_subsets_refuses_a_hub_and_a_cluster_with_openkruise(team):
    assert "is a hub" in dispatcher("subsets", "--kubeconfig", team.fleet.kubeconfig(), code=1).err
    team.install_openkruise("north")
    assert (
        "OpenKruise's own"
        in dispatcher("subsets", "--kubeconfig", team.fleet.kubeconfig("north"), code=1).err
    )
