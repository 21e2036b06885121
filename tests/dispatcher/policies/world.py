"""A binding driven through the real core, against members that do as they are told."""

from dispatcher.api import names
from dispatcher.planning.model.plan import Obstacle
from dispatcher.policies.apply.work import ApplyResult
from dispatcher.policies.dialects import compile_policy
from dispatcher.policies.index import PolicyIndex
from dispatcher.policies.model.binding import ObjectNote, ResourceBinding, TargetState, new_binding
from dispatcher.policies.placement.decide import advance
from dispatcher.policies.placement.eligibility import obstacle_for
from dispatcher.policies.placement.unit import MemberState, PlacementUnit
from tests.dispatcher.planning.builders import cluster, node, thing

SILENT = Obstacle("Unreachable", "it doesn't answer")


def member(name, gpus=8, *others, **labels):
    """It has the namespace, and one node for each GPU."""
    nodes = [node(f"{name}-{index}", gpu=1) for index in range(gpus)]
    return cluster(
        thing("Namespace", "team"), *nodes, *others, name=name, labels={names.CLUSTER: name, **labels}
    )


def index_of(*manifests, namespaces=None):
    return PolicyIndex(map(compile_policy, manifests), namespaces)


class World:
    def __init__(self, policy, *objects, members=None, others=()):
        self.clusters = {each.name: each for each in members or map(member, "abc")}
        self.policy, self.objects, self.others = policy, list(objects), others
        self.now, self.binding = 1000.0, None
        self.sick, self.slow, self.untracked = set(), set(), False
        """Members whose copies are unavailable, and members that don't finish removing."""
        self.lagging = {}
        """By member, what its copy shows while its controller is behind."""
        self.room, self.extras = {}, {}
        """By member: how many replicas its scheduler has room for, and further fields of its MemberState."""

    def settle(self, seconds=0):
        """Steps until nothing changes, each time from the stored form, as after a restart."""
        self.now += seconds
        for _ in range(20):
            before = self.binding
            if self.step() == before:
                return self
        raise AssertionError("it never settles")

    def step(self):
        unit = PlacementUnit(index_of(self.policy, *self.others), compile_policy(self.policy), self.objects)
        self.binding = self.binding or new_binding(unit.source, unit.spec.bundled)
        members = {name: self._member_state(unit, each) for name, each in self.clusters.items()}
        self.binding = ResourceBinding.model_validate(
            advance(self.binding, unit, members, self.now).to_json()
        )
        return self.binding

    @property
    def shares(self):
        return {each.cluster: each.replicas for each in self.binding.status.targets if each.chosen}

    @property
    def states(self):
        return {each.cluster: each.state.value for each in self.binding.status.targets}

    @property
    def revisions(self):
        return {each.cluster: each.revision for each in self.binding.status.targets}

    def _member_state(self, unit, cluster):
        name, target = cluster.name, self.binding.target(cluster.name)
        extras = {"obstacle": obstacle_for(unit, cluster, distributes=True)} | self.extras.get(name, {})
        if target is None or target.revision is None or cluster.unavailable:
            return MemberState(cluster, **extras)
        if target.state is TargetState.REMOVING:
            return MemberState(
                cluster,
                result=ApplyResult(lingering=set(unit.objects if name in self.slow else ())),
                **extras,
            )
        count = target.replicas or 0
        refused = max(0, count - self.room[name]) if name in self.room else 0
        ready = 0 if name in self.sick else count - refused
        live = unit.main and unit.main | {
            "spec": {"replicas": count},
            "status": {"replicas": count, "readyReplicas": ready, "checkpoint": {"id": f"from-{name}"}},
        }
        if live and name in self.lagging:
            live |= self.lagging[name](live)
        ailing = [ObjectNote(resource=unit.source, reason="NotAvailable", message="is not available")]
        result = ApplyResult(
            unavailable=ailing if name in self.sick or refused else [],
            untracked=self.untracked,
            live=live,
        )
        unbound = {f"{unit.source.name}-{count - 1 - index}": 1000.0 for index in range(refused)}
        return MemberState(cluster, result=result, unbound=unbound, **extras)
