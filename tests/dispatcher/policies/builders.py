"""Short ways to write policies, and the objects that they select."""

import re

import yaml

from dispatcher.api import names

KARMADA = "policy.karmada.io/v1alpha1"
ACK = "policy.one.alibabacloud.com/v1alpha1"
FLEET = "placement.kubernetes-fleet.io/v1beta1"
DYNAMIC = {"replicaSchedulingType": "Divided", "weightPreference": {"dynamicWeight": "AvailableReplicas"}}
AGGREGATED = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}
GANG = {"replicaSchedulingType": "Divided", "customSchedulingType": "Gang"}


def thing(api_version, kind, name, namespace="team", labels=None, annotations=None, **body):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {k: v for k, v in metadata.items() if v},
        **body,
    }


def config_map(name="settings", labels=None, **data):
    return thing("v1", "ConfigMap", name, labels=labels, data=data or {"mode": "fast"})


def claim(name="data"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return thing("v1", "PersistentVolumeClaim", name, spec=spec)


def pod_template(app="web", gpus=0, image="example.com/web:1", annotations=None, **spec):
    resources = {"requests": {"cpu": "500m"}, **({"limits": {"nvidia.com/gpu": str(gpus)}} if gpus else {})}
    return {
        "metadata": {"labels": {"app": app}, **({"annotations": annotations} if annotations else {})},
        "spec": {"containers": [{"name": "main", "image": image, "resources": resources}], **spec},
    }


def deployment(name="web", replicas=2, kind="Deployment", labels=None, **pod):
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name, **pod),
    }
    return thing("apps/v1", kind, name, labels=labels, spec=spec)


def united(subsets, replicas=6, template="deploymentTemplate", name="web", strategy=None, **spec):
    topology = {"subsets": subsets, **({"scheduleStrategy": strategy} if strategy else {})}
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "topology": topology}
    spec["template"] = {template: {"spec": {"template": pod_template(name)}}}
    return thing("apps.kruise.io/v1alpha1", "UnitedDeployment", name, spec=spec)


def in_zone(zone):
    return {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]}


def selecting(obj):
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": obj["metadata"]["name"]}


def weights(**by_member):
    rules = [{"targetCluster": {"clusterNames": [name]}, "weight": w} for name, w in by_member.items()]
    return {"replicaSchedulingType": "Divided", "weightPreference": {"staticWeightList": rules}}


def _policy(api_version, kind, name, wide, spec, annotations=None):
    return thing(
        api_version, "Cluster" * wide + kind, name, None if wide else "team", None, annotations, spec=spec
    )


def _selectors(selected):
    return [selecting(each) if "metadata" in each else each for each in selected]


def propagation(
    *selected,
    name="place",
    on=None,
    divide=None,
    placement=None,
    api=KARMADA,
    wide=False,
    timers=None,
    **spec,
):
    placement = dict(placement or {})
    placement |= {"clusterAffinity": {"clusterNames": list(on)}} if on else {}
    placement |= {"replicaScheduling": divide} if divide else {}
    annotations = {f"{names.GROUP}/{key}-seconds": str(value) for key, value in (timers or {}).items()}
    spec |= {"resourceSelectors": _selectors(selected), "placement": placement}
    return _policy(api, "PropagationPolicy", name, wide, spec, annotations)


def override(*selected, name="adjust", on=None, api=KARMADA, wide=False, **overriders):
    rule = {"overriders": overriders, **({"targetCluster": {"clusterNames": list(on)}} if on else {})}
    spec = {"resourceSelectors": _selectors(selected), "overrideRules": [rule]}
    return _policy(api, "OverridePolicy", name, wide, spec)


def patch(path, value=None, operator="replace"):
    return {"path": path, "operator": operator, "value": value}


def fleet_selector(obj, **fields):
    group, _, version = obj["apiVersion"].rpartition("/")
    return {
        "group": group,
        "version": version,
        "kind": obj["kind"],
        "name": obj["metadata"]["name"],
        **fields,
    }


def placement(*selected, name="place", wide=False, strategy=None, **policy):
    selectors = [fleet_selector(each) if "metadata" in each else each for each in selected]
    spec = {"resourceSelectors": selectors, "policy": policy, "strategy": strategy or {}}
    return _policy(FLEET, "ResourcePlacement", name, wide, spec)


def resource_override(obj, *patches, name="adjust", wide=False, **rule):
    rule = {"clusterSelector": {}, "jsonPatchOverrides": list(patches), **rule}
    field = "clusterResourceSelectors" if wide else "resourceSelectors"
    return _policy(
        FLEET,
        "ResourceOverride",
        name,
        wide,
        {field: [fleet_selector(obj)], "policy": {"overrideRules": [rule]}},
    )


def on_member(name):
    return {"clusterSelectorTerms": [{"labelSelector": {"matchLabels": {names.CLUSTER: name}}}]}


def seeds(shared):
    """The whole manifests that the vendors' pages print, by name, with their masked IDs filled in."""
    found = {}
    for page in sorted(shared.glob("seeds/*.txt")):
        block = r"^apiVersion: .*\n(?:(?:kind: .*|metadata:|spec:| .*)\n)+"
        for text in re.findall(block, page.read_text().replace("****", "0000"), re.MULTILINE):
            name = (manifest := yaml.safe_load(text))["metadata"]["name"]
            found[f"{name} (2)" if name in found else name] = manifest
    return found
