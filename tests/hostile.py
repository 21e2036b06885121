"""Hostile objects: valid ones that use many fields, and seeded changes to them that keep their structure."""

import json
import os
import random
from copy import deepcopy

from dispatcher.api.options import JobOptions, annotation
from tests import jobs
from tests.dispatcher.policies import builders as policies
from tests.jobkinds.builders import REQUIRED, container, kubeflow, term

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


def seeds(count):
    """`HOSTILE_SEEDS=100:600` runs those instead."""
    first, _, end = os.environ.get("HOSTILE_SEEDS", f"0:{count}").partition(":")
    return range(int(first), int(end))


def nested(depth, key=None):
    value = 1
    for _ in range(depth):
        value = {key: value} if key else [value]
    return value


def deep(depth):
    """Stands for nesting that Python could neither copy nor encode. `encoded` writes it out."""
    return f"<nested {depth}>"


def encoded(obj):
    text = json.dumps(obj)
    for depth in _DEPTHS:
        text = text.replace(f'"{deep(depth)}"', '{"a":[' * (depth // 2) + "]}" * (depth // 2))
    return text.encode()


_LARGEST_STORED = 3 * 2**19
_DEPTHS = (80, 110, 250, 3000)
_NUMBERS = [0, -1, 1, 3, 19_999, 2**31 - 1, 2**31, 2**63 - 1, -(2**63), 10**20, 0.5, 1e308, 5e-324]
_TEXTS = [
    *("", " ", "x", "$X", "²", "\0", "\x1b[2J", "🚀", "a/b/c", "/", "*", "~", "%s{0}", "true", "Never"),
    *("NaN", "1e999", "1e18", "8Ei", "9223372036854775807", "255Ti", "1n", "-1", "0", "100%", "²%"),
    *("0000-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "2026-13-45", "{..*..*..*..*}", "/spec/-"),
    *("9" * 500, "9" * 5000, "." * 100_000, "," * 4000, "[" * 3000, "x" * 500_000),
    *('[{"name": "\\ud800"}]', '[{"name": "a", "maxPods": 1e400}]', json.dumps([{"name": "a"}] * 3000)),
]
_SHAPES = [None, True, False, [], {}, [None], [[]], [{}], ["x"], {"name": []}, {"a": {"b": 1}}]


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])


def _changed(value, chance):
    """Mostly of the same type, since that gets furthest."""
    if chance.random() < 0.25:
        return deepcopy(chance.choice([*_SHAPES, *map(deep, _DEPTHS), *_NUMBERS[:4], *_TEXTS[:4]]))
    times = chance.choice((0, 2, 19, 99, 900, 3000))
    if isinstance(value, list):
        return [_numbered(value[0], n) for n in range(times)] if value else value
    if isinstance(value, dict):
        sample = next(iter(value.values()), "1") if chance.random() < 0.7 else deep(chance.choice(_DEPTHS))
        # Not the original, whose later change to a long text would be repeated under every key.
        sample = deepcopy(sample) if len(json.dumps(sample)) < 300 else "1"
        keys = [f"example.com/k{n}" for n in range(times)] or [chance.choice(_TEXTS)]
        return value | dict.fromkeys(keys, sample)
    if isinstance(value, bool):
        return not value
    return chance.choice(_TEXTS if isinstance(value, str) else _NUMBERS)


def _numbered(item, number):
    if isinstance(item, str):
        return f"{item[:50]}{number}"
    if isinstance(item, dict) and len(json.dumps(item)) < 2000:
        names = {key: f"{item[key]}{number}" for key in ("name", "key") if key in item}
        return deepcopy(item) | (names if number else {})
    return number


def mutated(valid, chance: random.Random, *, stored=True):
    """With a few fields changed or dropped. If `stored`, its metadata is still what an API server admits."""
    while len(encoded(obj := _mutated(valid, chance, stored))) > _LARGEST_STORED:
        pass
    return obj


def _mutated(valid, chance, stored):
    obj = json.loads(json.dumps(valid))
    head = {key: obj.pop(key) for key in ("apiVersion", "kind", "metadata") if stored and key in obj}
    slots = list(_slots(obj))
    for holder, key in chance.sample(slots, min(len(slots), chance.choice((1, 1, 1, 2, 3)))):
        if isinstance(holder, dict) and chance.random() < 0.1:
            del holder[key]
        else:
            holder[key] = _changed(holder[key], chance)
    return head | obj


def with_hostile_option(job, chance):
    key = annotation(chance.choice([*JobOptions.model_fields, "move"]))
    annotations = job["metadata"].get("annotations", {}) | {key: chance.choice(_TEXTS)[:200_000]}
    return job | {"metadata": job["metadata"] | {"annotations": annotations}}


def pod_rules(app="hostile"):
    """The fields of a pod's spec that planning reads."""
    alike = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}
    selector = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["other"]}]}
    spread = {"maxSkew": 2, "minDomains": 1, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["app"]}
    return {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": {
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [term("pool", "cpu", "h100")]},
                PREFERRED: [{"weight": 1, "preference": term("pool", "cpu")}],
            },
            "podAntiAffinity": {
                REQUIRED: [alike | {"namespaces": ["team"]}],
                PREFERRED: [{"weight": 1, "podAffinityTerm": alike | {"namespaceSelector": selector}}],
            },
        },
        "tolerations": [{"key": "spot", "operator": "Equal", "value": "true", "tolerationSeconds": 5}],
        "topologySpreadConstraints": [alike | spread | {"topologyKey": ZONE}],
        "initContainers": [
            container(
                "side",
                {"cpu": "100m"},
                {"memory": "1Gi"},
                restartPolicy="Always",
                ports=[{"containerPort": 80, "hostPort": 8080}],
            )
        ],
        "volumes": [{"name": "settings", "configMap": {"name": "settings", "optional": True}}],
        "schedulerName": "default-scheduler",
        "hostNetwork": False,
        "terminationGracePeriodSeconds": 30,
    }


def valid_jobs():
    tiers = json.dumps([{"name": "cpu", "nodeSelector": {"pool": "cpu"}, "maxPods": 1}, {"name": "rest"}])
    elastic = jobs.pytorch(workers=1, gpus=1, tiers=tiers)
    elastic["spec"] |= {
        "elasticPolicy": {"minReplicas": 1, "maxReplicas": 3},
        "runPolicy": {
            "activeDeadlineSeconds": 60,
            "suspend": False,
            "schedulingPolicy": {"priorityClass": ""},
        },
    }
    indexed = jobs.batch(gpus=0, pod=pod_rules())
    indexed["spec"] |= {"completionMode": "Indexed", "completions": 100_000}
    spark = jobs.spark(together=ZONE)
    spark["spec"]["executor"] |= {"gpu": {"name": jobs.GPU, "quantity": 1}, "coreRequest": "500m"}
    spark["spec"]["sparkConf"] = {
        "spark.kubernetes.node.selector.kubernetes.io/os": "linux",
        "spark.kubernetes.scheduler.name": "default-scheduler",
        "spark.executor.memoryOverheadFactor": "0.2",
        "spark.driver.resource.fpga.amount": "0",
        "spark.driver.resource.fpga.vendor": "example.com",
        "spark.ui.port": "4040",
    }
    waiting = {
        "conditions": [{"type": "Created", "status": "True", "message": "made"}],
        "replicaStatuses": {},
    }
    return [
        jobs.pytorch(workers=1, gpus=0, pod=pod_rules()),
        jobs.tensorflow(gpus=0, gang_mode="Check") | {"status": waiting},
        kubeflow("MPIJob", {"Launcher": 1, "Worker": 2}, metadata=elastic["metadata"]),
        elastic,
        indexed,
        spark,
    ]


def valid_workloads():
    """Of kinds whose schema lets anything in."""
    web = policies.deployment(**pod_rules("web"))
    subsets = [
        {
            "name": "a",
            "maxReplicas": "50%",
            "nodeSelectorTerm": policies.in_zone("a"),
            "tolerations": [{"key": "a"}],
        },
        {"name": "b", "minReplicas": 1, "patch": {"spec": {"containers": [{"name": "main", "image": "b"}]}}},
    ]
    united = policies.united(subsets, strategy={"type": "Adaptive"})
    united["spec"]["template"]["deploymentTemplate"]["metadata"] = {"labels": {"app": "web"}}
    widget = web | {"apiVersion": "example.com/v1", "kind": "Widget"}
    widget["spec"]["settings"] = "mode: fast\nsizes: [1, 2]\n"
    return [widget, united]


def valid_policies(*selected):
    rules = [{"aliasLabelName": "checkpoint", "jsonPath": "{.checkpoint.id}"}]
    failover = {
        "application": {"decisionConditions": {"tolerationSeconds": 5}, "statePreservation": {"rules": rules}}
    }
    labels = {"matchExpressions": [{"key": "region", "operator": "NotIn", "values": ["far"]}]}
    groups = {
        "clusterAffinities": [{"affinityName": "near", "labelSelector": labels, "exclude": ["gone"]}],
        "clusterTolerations": [{"key": "cluster.karmada.io/unreachable", "tolerationSeconds": 9}],
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 2}],
    }
    cores = {"name": "resources.kubernetes-fleet.io/total-cpu", "operator": "Ge", "values": ["1"]}
    affinity = {
        REQUIRED: {"clusterSelectorTerms": [{"propertySelector": {"matchExpressions": [cores]}}]},
        PREFERRED: [{"weight": 5, "preference": {"propertySorter": {"name": cores["name"]}}}],
    }
    inner = {"subPath": "/mode", "operator": "replace", "value": "slow"}
    return [
        policies.propagation(*selected, divide=policies.weights(a=1, b=2), failover=failover, priority=1),
        policies.propagation(*selected, divide=policies.DYNAMIC, placement=groups, propagateDeps=True),
        policies.placement(
            *selected,
            placementType="PickN",
            numberOfClusters=1,
            affinity={"clusterAffinity": affinity},
            topologySpreadConstraints=[
                {"topologyKey": "region", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
            ],
            strategy={
                "rollingUpdate": {"maxUnavailable": 1, "maxSurge": "25%", "unavailablePeriodSeconds": 1}
            },
        ),
        policies.override(
            *selected,
            imageOverrider=[{"component": "Tag", "operator": "add", "value": "-gpu"}],
            argsOverrider=[{"containerName": "main", "operator": "add", "value": ["--fast"]}],
            labelsOverrider=[{"operator": "add", "value": {"site": "a"}}],
            plaintext=[policies.patch("/spec/extra", {"a": 1}, "add")],
        ),
        policies.override(*selected[:1], fieldOverrider=[{"fieldPath": "/spec/settings", "yaml": [inner]}]),
        policies.resource_override(
            selected[0], {"op": "add", "path": "/spec/site", "value": "${MEMBER-CLUSTER-NAME}"}
        ),
    ]
