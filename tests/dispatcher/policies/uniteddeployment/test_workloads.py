import pytest

from dispatcher.policies.uniteddeployment.workloads import SUBSET, plan
from jobkinds.merging import merged
from tests.dispatcher.policies.builders import in_zone, united

ADAPTIVE = {"type": "Adaptive"}


def conditions(result):
    return {each.type: each for each in result.status.conditions}


def all_ready(result, **ready):
    return {
        name: each
        | {
            "status": {
                "replicas": each["spec"]["replicas"],
                "readyReplicas": ready.get(name, each["spec"]["replicas"]),
            }
        }
        for name, each in result.workloads.items()
    }


@pytest.mark.parametrize(
    ("template", "kind", "strategy"),
    [
        ("deploymentTemplate", "apps/v1 Deployment", None),
        (
            "statefulSetTemplate",
            "apps/v1 StatefulSet",
            {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}},
        ),
        (
            "advancedStatefulSetTemplate",
            "apps.kruise.io/v1beta1 StatefulSet",
            {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}},
        ),
        ("cloneSetTemplate", "apps.kruise.io/v1alpha1 CloneSet", {"partition": 2}),
    ],
)
def test_each_template_gives_its_kind_with_a_clamped_partition(template, kind, strategy):
    manifest = united([{"name": "a"}], 2, template, updateStrategy={"manualUpdate": {"partitions": {"a": 9}}})
    workload = plan(manifest, {}, {}, 0).workloads["a"]
    assert f"{workload['apiVersion']} {workload['kind']}" == kind
    assert workload["spec"].get("updateStrategy") == strategy
    assert workload["spec"]["selector"] == {"matchLabels": {"app": "web", SUBSET: "a"}}


def test_a_subsets_rules_join_every_term_and_touch_no_other_subset():
    change = {"spec": {"containers": [{"name": "main", "env": [{"name": "TIER", "value": "spot"}]}]}}
    manifest = united(
        [
            {
                "name": "a",
                "nodeSelectorTerm": in_zone("z"),
                "tolerations": [{"key": "spot"}],
                "patch": change,
            },
            {"name": "b"},
        ]
    )
    own = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [in_zone("x"), in_zone("y")]}
    }
    pod = manifest["spec"]["template"]["deploymentTemplate"]["spec"]["template"]["spec"]
    pod["affinity"] = {"nodeAffinity": own}
    a, b = (each["spec"]["template"]["spec"] for each in plan(manifest, {}, {}, 0).workloads.values())
    [terms] = a["affinity"]["nodeAffinity"].values()
    assert [[rule["values"] for rule in term["matchExpressions"]] for term in terms["nodeSelectorTerms"]] == [
        [["x"], ["z"]],
        [["y"], ["z"]],
    ]
    assert a["containers"] == [pod["containers"][0] | change["spec"]["containers"][0]] and a[
        "tolerations"
    ] == [{"key": "spot"}]
    assert b == pod


def test_adaptive_passes_over_a_stuck_subset_and_moves_nothing_back():
    manifest = united([{"name": "a", "maxReplicas": 4}, {"name": "b"}], strategy=ADAPTIVE)
    live = all_ready(plan(manifest, {}, {}, 0), a=1)
    early, late = (plan(manifest, live, {"a": [100]}, now) for now in (129, 130))
    assert (early.status.subset_replicas, early.requeue_after) == ({"a": 4, "b": 2}, 1)
    assert late.status.subset_replicas == {"a": 1, "b": 5}
    manifest["status"] = late.status.to_json()
    manifest["spec"]["replicas"] = 7
    assert plan(manifest, all_ready(late), {}, 429).status.subset_replicas == {"a": 1, "b": 6}
    assert plan(manifest, all_ready(late), {}, 430).status.subset_replicas == {"a": 2, "b": 5}


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (united([{"name": "a"}, {"name": "a"}]), "two subsets have the same name"),
        (united([{"name": "a", "replicas": 9}]), "add up to 9, but spec.replicas is 6"),
        (united([{"name": "a", "maxReplicas": 9}]), "every subset has maxReplicas"),
        (united([{"name": "a", "replicas": "half"}]), "subsets[0].replicas: must be a count"),
        (united([{"name": "a", "patch": {"spec": {"containers": None}}}]), "subsets[0].patch"),
        (
            united([{"name": "a"}], updateStrategy={"manualUpdate": {"partitions": {"b": 1}}}),
            "b, which is no subset",
        ),
        (united([{"name": "a"}], template="podTemplate"), "needs exactly one of"),
    ],
)
def test_a_bad_spec_changes_nothing_and_says_why(manifest, words):
    result = plan(manifest, {}, {}, 0)
    assert result.workloads is None and words in conditions(result)["SubsetProvisioned"].message


def test_a_field_that_is_not_implemented_is_reported():
    result = plan(
        united([{"name": "a"}], strategy=ADAPTIVE | {"adaptive": {"reserveUnschedulablePods": True}}),
        {},
        {},
        0,
    )
    assert (
        result.workloads
        and "reserveUnschedulablePods: is not implemented" in conditions(result)["FullySupported"].message
    )


def test_strategic_merge():
    base = {"env": [{"name": "A", "value": "1"}, {"name": "B"}], "args": ["x"], "gone": 1, "whole": {"a": 1}}
    change = {
        "env": [{"name": "B", "$patch": "delete"}, {"name": "C"}],
        "args": ["y"],
        "gone": None,
        "whole": {"$patch": "replace", "b": 2},
    }
    assert merged(base, change) == {
        "env": [{"name": "A", "value": "1"}, {"name": "C"}],
        "args": ["y"],
        "whole": {"b": 2},
    }
