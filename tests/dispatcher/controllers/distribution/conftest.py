from collections import Counter
from contextlib import suppress
from copy import deepcopy

import pytest

from dispatcher.api import names
from dispatcher.client.fleet import FleetClient
from dispatcher.client.hub import HubClient
from dispatcher.kube.calls import Call
from dispatcher.kube.errors import NotFound
from dispatcher.kube.resource import CRD, NAMESPACE, POD, Resource
from dispatcher.policies.crds import united_crd
from dispatcher.policies.dialects import is_policy
from dispatcher.policies.model.binding import ResourceBinding
from dispatcher.sandbox import Node
from dispatcher.setup.join import JoinOptions, join
from tests.waiting import eventually

BINDING = Resource(names.GROUP, names.VERSION, "resourcebindings", "ResourceBinding")
WIDE_BINDING = Resource(
    names.GROUP, names.VERSION, "clusterresourcebindings", "ClusterResourceBinding", False
)


class Team:
    """People with a namespace of their own on the hub. Objects are passed around as their manifests."""

    def __init__(self, fleet, namespace):
        self.fleet, self.namespace = fleet, namespace
        self.made, self._resources = [], {}

    def address(self, obj, cluster="hub"):
        key = obj["apiVersion"], obj["kind"]
        if key not in self._resources:
            api = self.fleet.api(cluster)
            self._resources[key] = eventually(lambda: [r for r in api.discover(key[0]) if r.kind == key[1]])[
                0
            ]
        resource = self._resources[key]
        return resource, obj["metadata"]["name"], self.namespace if resource.namespaced else None

    def apply(self, *objects, cluster="hub"):
        """As `kubectl apply --server-side` would, in this team's namespace."""
        for obj in map(deepcopy, objects):
            resource, name, namespace = self.address(obj, cluster)
            obj["metadata"]["namespace"] = namespace
            api, path = self.fleet.api(cluster), resource.path(namespace, name)
            api.send(
                Call(
                    "PATCH",
                    path,
                    {"fieldManager": "team", "force": True},
                    obj,
                    "application/apply-patch+yaml",
                )
            )
            self.made.append((cluster, obj))

    def find(self, obj, cluster="hub"):
        return self.fleet.api(cluster).find(*self.address(obj))

    def edit(self, obj, patch, cluster="hub"):
        return self.fleet.api(cluster).patch(*self.address(obj), patch)

    def delete(self, *objects, cluster="hub"):
        for obj in objects:
            self.fleet.api(cluster).delete(*self.address(obj))

    def holders(self, obj):
        found = {name: self.find(obj, name) for name in self.fleet.members}
        return {
            name: each for name, each in found.items() if each and "deletionTimestamp" not in each["metadata"]
        }

    def is_on(self, obj, *members):
        def check():
            assert sorted(self.holders(obj)) == sorted(members), self.bindings()
            return True

        eventually(check)

    def runs(self, obj, **ready):
        """Waits until these members, and no others, have these numbers of replicas, all ready."""

        def check():
            seen = {
                name: (each["spec"]["replicas"], each.get("status", {}).get("readyReplicas", 0))
                for name, each in self.holders(obj).items()
            }
            assert seen == {name: (count, count) for name, count in ready.items()}, self.bindings()
            return True

        eventually(check, timeout=45)

    def bindings(self):
        listed = self.fleet.api().list(BINDING, self.namespace) + self.fleet.api().list(WIDE_BINDING)
        return {each["metadata"]["name"]: ResourceBinding.model_validate(each).status for each in listed}

    def says(self, obj, condition, status="True", words="", cluster="hub"):
        """Waits for a condition that is about the object's latest version, and returns its whole status."""

        def check():
            found = self.find(obj, cluster)
            assert found["status"]["observedGeneration"] == found["metadata"]["generation"]
            seen = {each["type"]: each for each in found["status"]["conditions"]}
            assert condition in seen and seen[condition]["status"] == status, seen
            assert words in seen[condition]["message"], seen[condition]
            return found["status"]

        return eventually(check)

    def pods(self, cluster, labels=None):
        listed = self.fleet.api(cluster).list(POD, self.namespace, labels=labels)
        return [each for each in listed if "deletionTimestamp" not in each["metadata"]]

    def running(self, cluster, key, labels=None):
        return Counter(
            key(each) for each in self.pods(cluster, labels) if each["status"]["phase"] == "Running"
        )

    def only_virtual_nodes(self, member, zones):
        """Returns once the controller has seen them, which a last, unusable node shows."""
        self.fleet.set_nodes(member, [Node(f"virtual-{zone}", virtual=True, zone=zone) for zone in zones])
        self.fleet.add_node(member, Node("last", taints=({"key": "unusable", "effect": "NoSchedule"},)))
        eventually(
            lambda: any(
                node.name == "last" for node in FleetClient(HubClient(self.fleet.kubeconfig())).nodes()
            )
        )

    def install_openkruise(self, member):
        """Its CRD, as somebody else's, without its controller."""
        definition, api = united_crd(), self.fleet.api(member)
        api.delete(CRD, definition["metadata"]["name"])
        eventually(lambda: not api.find(CRD, definition["metadata"]["name"]))
        self.apply(definition, cluster=member)

    def clean_up(self):
        """Objects go before their policies, which would otherwise leave their copies."""
        for cluster, obj in sorted(self.made, key=lambda made: is_policy(made[1])):
            with suppress(NotFound):
                self.delete(obj, cluster=cluster)
        for cluster in ("hub", *self.fleet.members):
            self.fleet.api(cluster).delete(NAMESPACE, self.namespace)
        eventually(lambda: not self.bindings())


@pytest.fixture(scope="module")
def _distributing(installed):
    def rejoin(distribute):
        for name in installed.members:
            options = JoinOptions(copy_roles=True, distribute=distribute)
            join(HubClient(installed.kubeconfig()), name, installed.kubeconfig(name), options)

    rejoin(distribute=True)
    yield
    rejoin(distribute=False)
    assert not installed.api().list(BINDING), "a test's policy has reached into another test's namespace"


@pytest.fixture
def team(_distributing, user):
    """Afterwards, the test fails unless deleting its objects removes every binding."""
    team = Team(user.fleet, user.namespace)
    yield team
    for name in user.fleet.members:
        user.fleet.restore(name)
        user.set_member(name, distribute=True)
    team.clean_up()
