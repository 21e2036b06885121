"""Seeded small cases: a few crowded nodes, and a gang with a random mix of scheduling rules.

A case keeps to its own nodes, namespace and topology keys, so that many can share one cluster.
"""

import random
from dataclasses import dataclass

from dispatcher.planning.model.podrules import HOSTNAME
from jobkinds.pods import REQUIRED
from tests.dispatcher.planning.builders import apart, demand, near, node, pod, role, spread, term, thing

AT_ONCE = 50
"""So many consecutive seeds have different names. Later ones use the namespaces again."""
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}


@dataclass
class Case:
    seed: int
    name: str
    nodes: list
    pods: list
    objects: list
    podsets: list

    @property
    def demand(self):
        return demand(*self.podsets, key=self.name, namespace=self.name)


def make_case(seed, *, objects=False):
    """With `objects`, it may also have a LimitRange, a quota, a RuntimeClass and a bound volume."""
    return _Maker(seed, objects).case()


class _Maker:
    def __init__(self, seed, objects):
        self.random, self.name, self.with_objects = random.Random(seed), f"case-{seed % AT_ONCE}", objects
        self.zone, self.rack = f"{self.name}.test/zone", f"{self.name}.test/rack"
        self.seed, self.objects = seed, []

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def key(self):
        return self.one_of(HOSTNAME, HOSTNAME, self.zone, self.zone, self.rack)

    def case(self):
        nodes = [self.node(index) for index in range(self.random.randint(2, 6))]
        pods = [each for host in nodes for each in self.tenants(host)]
        shared = self.rules_between_pods("Worker") if self.chance(0.3) else None
        names = ("Worker", "Master", "PS")[: self.one_of(1, 2, 2, 3)]
        podsets = [self.role(name, shared) for name in names]
        if self.with_objects:
            self.namespace_objects()
        return Case(self.seed, self.name, nodes, pods, self.objects, podsets)

    def node(self, index):
        zone = self.one_of(*"abc")
        labels = {"case": self.name, "model": self.one_of("a100", "a100", "h100")}
        if self.chance(0.93):
            labels |= {self.zone: zone, self.rack: zone + self.one_of(*"12")}
        spec = (
            {"taints": [TAINT]} if self.chance(0.12) else {"unschedulable": True} if self.chance(0.05) else {}
        )
        size = self.one_of(0, 4, 8, 8, 8), self.one_of(8, 12, 16)
        return node(f"{self.name}-{index}", *size, labels=labels, pods=self.one_of(4, 20, 20), **spec)

    def tenants(self, host):
        name, gpus = host["metadata"]["name"], int(host["status"]["allocatable"].get("nvidia.com/gpu", 0))
        for index in range(self.one_of(0, 0, 1, 1, 2)):
            made = pod(
                f"{name}-tenant-{index}",
                name,
                self.random.randint(0, gpus // 2),
                self.random.randint(1, 3),
                namespace=self.name,
                labels={"app": self.one_of("train", "cache", "web", "web"), "run": self.one_of("1", "2")},
                port=8080 if index == 0 and self.chance(0.15) else None,
                affinity=apart(self.key(), app="train") if self.chance(0.06) else {},
                tolerations=[{"operator": "Exists"}],
            )
            if self.chance(0.06):
                made["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
            elif self.chance(0.06):
                made["status"] = {"nominatedNodeName": made["spec"].pop("nodeName")}
            yield made

    def role(self, name, shared):
        spec = {"nodeSelector": {"case": self.name}} | (shared or self.rules_between_pods(name))
        if self.chance(0.15):
            wanted = {"key": "model", "operator": self.one_of("In", "NotIn"), "values": ["h100"]}
            terms = {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}
            spec["affinity"] = spec["affinity"] | {"nodeAffinity": {REQUIRED: terms}}
        if self.chance(0.4):
            spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}]
        if self.with_objects:
            spec |= self.role_objects(name)
        return role(
            self.random.randint(1, 4) if name == "Worker" else self.one_of(1, 1, 2),
            self.one_of(0, 1, 1, 2, 3, 4, 5),
            self.one_of(0, 1, 1, 2, 3, 5),
            name=name,
            labels={"app": "train", "role": name, "run": "1"},
            port=8080 if self.chance(0.12) else None,
            **spec,
        )

    def target(self, name):
        return self.one_of(
            {"app": "train"}, {"app": "train"}, {"role": name}, {"role": "Master"}, {"app": "cache"}
        )

    def rules_between_pods(self, name):
        affinity = {}
        if self.chance(0.2):
            affinity |= near(self.key(), **self.target(name))
            if self.chance(0.15):
                affinity["podAffinity"][REQUIRED].append(term(self.key(), run="1"))
        if self.chance(0.2):
            affinity |= apart(self.one_of(HOSTNAME, self.key()), **self.target(name))
        keys = dict.fromkeys(self.key() for _ in range(self.one_of(0, 0, 0, 1, 1, 2)))
        return {"affinity": affinity, "topologySpreadConstraints": [self.spread(key, name) for key in keys]}

    def spread(self, key, name):
        made = spread(key, self.one_of(1, 1, 2), app="train") | term(key, **self.target(name))
        if self.chance(0.15):
            return made | {"whenUnsatisfiable": "ScheduleAnyway"}
        options = {
            "minDomains": self.random.randint(2, 4),
            "nodeAffinityPolicy": "Ignore",
            "nodeTaintsPolicy": "Honor",
            "matchLabelKeys": ["run"],
        }
        return made | {option: value for option, value in options.items() if self.chance(0.2)}

    def role_objects(self, role_name):
        name, spec = f"seed-{self.seed}-{role_name.lower()}", {}
        if self.chance(0.12):
            scheduling = {
                "nodeSelector": {"model": "a100"},
                "tolerations": [{"key": "dedicated", "operator": "Exists"}],
            }
            runtime = thing("RuntimeClass", name, handler="runc", overhead={"podFixed": {"cpu": "750m"}})
            self.objects.append(runtime | ({"scheduling": scheduling} if self.chance(0.5) else {}))
            spec["runtimeClassName"] = name
        if self.chance(0.12):
            zones = {"key": self.zone, "operator": "In", "values": self.random.sample("abc", 2)}
            common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
            volume = common | {
                "capacity": {"storage": "1Gi"},
                "nfs": {"server": "storage.invalid", "path": "/"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zones]}]}},
            }
            claim = common | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
            self.objects.append(thing("PersistentVolume", name, spec=volume))
            self.objects.append(thing("PersistentVolumeClaim", name, self.name, spec=claim))
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        return spec

    def namespace_objects(self):
        if self.chance(0.2):
            limits = [{"type": "Container", "defaultRequest": {"cpu": "2500m", "memory": "100Gi"}}]
            self.objects.append(thing("LimitRange", "defaults", self.name, spec={"limits": limits}))
        if self.chance(0.15):
            hard = {"requests.nvidia.com/gpu": str(self.random.randint(8, 30))}
            self.objects.append(thing("ResourceQuota", "team", self.name, spec={"hard": hard}))
