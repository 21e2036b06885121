from copy import deepcopy
from pathlib import Path

import pytest

from dispatcher.manifests import load_manifests
from dispatcher.policies.dialects import compile_policy, is_policy
from dispatcher.policies.preview import preview, previewable
from tests.dispatcher.policies.builders import (
    DYNAMIC,
    config_map,
    deployment,
    fleet_selector,
    override,
    patch,
    placement,
    propagation,
    resource_override,
    seeds,
)

EXAMPLES = Path(__file__).parents[4] / "examples/policies"
WEB = deployment()


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (propagation(), "spec.resourceSelectors: must not be empty"),
        (
            propagation({"apiVersion": "v1", "kind": "Secret", "namespace": "theirs"}),
            "selects only from its own, team",
        ),
        (
            propagation(WEB, placement={"clusterAffinity": {"clusterName": ["a"]}}),
            "did you mean clusterNames?",
        ),
        (propagation(WEB, on="a", placement={"clusterAffinities": [{"affinityName": "x"}]}), "keep one"),
        (
            propagation(WEB, placement={"clusterAffinity": {"clusterNames": [12]}}),
            "clusterNames[0]: must be text; put it in quotes",
        ),
        (
            propagation(WEB, placement={"spreadConstraints": [{"minGroups": 3, "maxGroups": 2}]}),
            "minGroups is above",
        ),
        (propagation(WEB, divide={"replicaSchedulingType": "Split"}), "must be 'Duplicated' or 'Divided'"),
        (propagation(WEB, timers={"deschedule": "soon"}), "must be a number of seconds, or never"),
        (
            propagation(
                WEB,
                failover={
                    "application": {
                        "statePreservation": {"rules": [{"aliasLabelName": "a", "jsonPath": "{.a[}"}]}
                    }
                },
            ),
            "is not a JSONPath",
        ),
        (
            propagation(WEB) | {"metadata": {"name": "x", "namespace": "kube-system"}},
            "nothing in kube-system",
        ),
        (propagation(WEB, api="policy.karmada.io/v9"), "use policy.karmada.io/v1alpha1"),
        (placement(WEB, placementType="PickN"), "PickN needs numberOfClusters"),
        (placement(WEB, clusterNames=["a"]), "clusterNames is for PickFixed, but placementType is PickAll"),
        (
            placement(fleet_selector(WEB, labelSelector={"matchLabels": {"a": "b"}})),
            "both name and labelSelector",
        ),
        (placement(WEB, strategy={"rollingUpdate": {"maxSurge": "lots"}}), "a percentage up to 100%"),
        (resource_override(WEB), "JSONPatch needs jsonPatchOverrides"),
        (override(WEB, plaintext=[patch("spec.replicas", 1)]), "is not a JSON Pointer"),
    ],
)
def test_a_defect_is_named(manifest, words):
    assert words in compile_policy(manifest).defect


@pytest.mark.parametrize(
    "path",
    [
        "",
        "/kind",
        "/apiVersion",
        "/metadata",
        "/metadata/name",
        "/metadata/namespace",
        "/metadata/ownerReferences",
        "/status/x",
    ],
)
def test_no_override_can_change_what_an_object_is(path):
    policies = [
        override(WEB, plaintext=[patch(path, "x")]),
        override(
            WEB, imageOverrider=[{"component": "Tag", "operator": "remove", "predicate": {"path": path}}]
        ),
        override(
            WEB, fieldOverrider=[{"fieldPath": path, "yaml": [{"subPath": "/a", "operator": "remove"}]}]
        ),
        resource_override(WEB, {"op": "remove", "path": path}),
    ]
    assert all("can't be overridden" in compile_policy(each).defect for each in policies)


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (propagation(WEB, activationPreference="Lazy"), "spec.activationPreference"),
        (propagation(WEB, schedulerName="mine"), "spec.schedulerName"),
        (propagation(WEB, autoScaling={"ecsProvision": True}), "spec.autoScaling"),
        (propagation(WEB, divide=DYNAMIC | {"flavour": 1}), "spec.placement.replicaScheduling.flavour"),
        (placement(WEB, strategy={"type": "External"}), "spec.strategy.type"),
        (
            override(WEB, plaintext=[patch("/spec/x", 1) | {"when": 1}]),
            "spec.overrideRules[0].overriders.plaintext[0].when",
        ),
    ],
)
def test_a_field_without_effect_is_reported_and_stops_nothing(manifest, field):
    assert [(each.field, each.defect) for each in compile_policy(manifest).findings] == [(field, False)]


def mutations(value):
    """The value with each of its parts in turn replaced by something of the wrong shape."""
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        for wrong in (None, -1, "", [[]], {"": None}, *mutations(value[key])):
            changed = deepcopy(value)
            changed[key] = wrong
            yield changed


def test_the_examples_are_sound_and_no_misshapen_version_of_one_raises():
    manifests = [
        each for path in sorted(EXAMPLES.glob("*.yaml")) for each in load_manifests(path) if previewable(each)
    ]
    assert len(manifests) > 5
    for manifest in manifests:
        [result] = preview([manifest])
        assert not result.defects and not result.warnings
        for spec in mutations(manifest["spec"]):
            assert preview([manifest | {"spec": spec}], [WEB, config_map()])


def test_real_policies_compile_or_name_their_defect(shared):
    found = [
        (path.name, each) for path in shared.glob("data/policies/*/*.yaml") for each in load_manifests(path)
    ]
    printed = seeds(shared)
    assert len(printed) == 8
    results = {name: preview([each])[0] for name, each in [*found, *printed.items()] if previewable(each)}
    assert {name: each.defects for name, each in results.items() if each.defects} == {
        "federated-resource-quota-enhancement-policy.yaml": ("spec.resourceSelectors: is required",),
        "loadtest-test-crp3.yaml": (
            "spec.policy.affinity.clusterAffinity.requiredDuringSchedulingIgnoredDuringExecution: "
            "must be a mapping, not a list",
        ),
    }
    assert [list(results[name].subsets.values()) for name in ("ud-nginx", "sample-ud", "ud-nginx (2)")] == [
        [1, 1, 3],
        [1, 3, 2],
        [4, 2],
    ]
    assert sum(map(is_policy, printed.values())) == 2
