"""How the cost of a decision grows with the fleet and with the gang: python -m benchmarks.planner_growth"""

import gc
import itertools
import random
import statistics
import time
from collections.abc import Callable

from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Plan
from dispatcher.planning.model.podrules import HOSTNAME, ZONE
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.records import NodeRecord, PodRecord
from tests.dispatcher.planning.builders import apart, demand, near, node, pod, role, spread

DECISIONS = 30
EVENTS = 20
"""Pod events between two decisions. The index catches up with them inside the timed decision."""
RACK = 25
REFUSED = ("not now", "never")

Gangs = Callable[[str, int, str], Demand]


def gangs(gpu: int, rules: Callable[[str], dict[str, object]] = lambda name: {}, **options: str) -> Gangs:
    def make(name: str, pods: int, cpu: str) -> Demand:
        common = {"labels": {"app": name}, **rules(name)}
        leader = role(1, gpu, cpu, name="Master", leader=True, **common)
        return demand(leader, role(pods - 1, gpu, cpu, **common), key=name, **options)

    return make


KINDS = {
    "whole nodes": gangs(8),
    "2 GPUs a pod": gangs(2),
    "zone spread": gangs(4, lambda name: {"topologySpreadConstraints": [spread(app=name)]}),
    "one a node": gangs(1, lambda name: {"affinity": apart(HOSTNAME, app=name)}),
    "one zone": gangs(4, lambda name: {"affinity": near(ZONE, app=name)}),
    "one rack": gangs(2, together="rack"),
    "not now": gangs(8, lambda name: {"nodeSelector": {"pool": "busy"}}),
    "never": gangs(9),
}


class Fleet:
    """Nodes of 8 GPUs. A fifth are empty, and the rest have three tenants of random sizes."""

    def __init__(self, members: int, nodes: int) -> None:
        self.random, self.serials = random.Random(0), itertools.count()
        self.clusters = [Cluster(f"member-{index}") for index in range(members)]
        self.busy = [f"n{index}" for index in range(nodes) if index % 5]
        for cluster in self.clusters:
            for index in range(nodes):
                rack = index // RACK
                labels = {"rack": f"r{rack}", "pool": "busy" if index % 5 else "idle"}
                made = node(f"n{index}", zone="abc"[rack % 3], labels=labels)
                cluster.set_node(NodeRecord.from_manifest(made))
            for name in self.busy:
                for slot in range(3):
                    self.replace_tenant(cluster, name, slot)

    def replace_tenant(self, cluster: Cluster, name: str, slot: int) -> None:
        size = self.random.randint(0, 2), f"{self.random.randint(1, 160)}00m"
        cluster.set_pod(
            PodRecord.from_manifest(pod(f"{name}-{slot}", name, *size, labels={"app": f"web-{slot}"}))
        )

    def decide(self, kind: str, pods: int) -> float:
        """Milliseconds to plan and book one gang. Each has a size of its own, so that no answer is reused."""
        for _ in range(EVENTS):
            self.replace_tenant(self.random.choice(self.clusters), self.random.choice(self.busy), 0)
        serial = next(self.serials)
        job = KINDS[kind](f"job-{serial}", pods, f"{(62_000 if kind == 'not now' else 4000) + serial}m")
        start = time.process_time()
        found = plan(job, self.clusters, now=0)
        if isinstance(found, Plan):
            [chosen] = [cluster for cluster in self.clusters if cluster.name == found.cluster]
            chosen.assume(job.placement, job, found)
            _ = chosen.free  # A booking takes effect when the member is next looked at.
        elapsed = time.process_time() - start
        if isinstance(found, Plan) == (kind in REFUSED):
            raise SystemExit(f"{kind}: unexpected answer {found}")
        if isinstance(found, Plan):
            chosen.forget(job.placement)
        return elapsed * 1000


def compare(title: str, target: int, sides: list[tuple[Fleet, int]], kinds: list[str]) -> bool:
    print(f"\n{title} (target: at most {target} times)")
    gc.collect()
    gc.freeze()
    ratios = []
    for kind in kinds:
        # In turns, so that both sides meet the same noise.
        turns = [[fleet.decide(kind, pods) for fleet, pods in sides] for _ in range(DECISIONS)]
        small, large = (statistics.median(side) for side in zip(*turns, strict=True))
        ratios.append(large / small)
        missed = "  missed" if ratios[-1] > target else ""
        print(f"  {kind:14} {small:8.2f} ms {large:8.2f} ms {ratios[-1]:6.1f} times{missed}", flush=True)
    return max(ratios) <= target


def main() -> int:
    base, kinds = Fleet(10, 500), list(KINDS)
    met = [compare("10 members of 500 nodes, then of 5,000", 3, [(base, 16), (Fleet(10, 5000), 16)], kinds)]
    met.append(compare("10 members of 500 nodes, then 100", 3, [(base, 16), (Fleet(100, 500), 16)], kinds))
    kinds.remove("one rack")  # No rack holds 1,000 pods.
    met.append(
        compare(
            "Gangs of 100 pods, then of 1,000", 12, [(Fleet(1, 6000), 100), (Fleet(1, 6000), 1000)], kinds
        )
    )
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
