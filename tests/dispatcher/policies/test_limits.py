"""Policies, and the objects that they distribute, past each limit."""

import pytest

from dispatcher.planning.model.tiers import tiers_from_resource_policy
from dispatcher.policies.dialects import compile_policy
from dispatcher.policies.model.spec import Failover, OverrideError
from dispatcher.policies.overrides.copies import differences
from dispatcher.policies.overrides.state_preservation import preserved_labels
from dispatcher.policies.preview import preview
from dispatcher.policies.uniteddeployment.workloads import read
from tests.dispatcher.policies.builders import (
    config_map,
    deployment,
    override,
    patch,
    propagation,
    united,
    weights,
)
from tests.dispatcher.policies.world import World, index_of, member
from tests.hostile import nested

WEB = deployment()
ADD = patch("/spec/a", 1, "add")
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


def preserving(*paths):
    rules = [{"aliasLabelName": "a", "jsonPath": path} for path in paths]
    return propagation(WEB, failover={"application": {"statePreservation": {"rules": rules}}})


def in_text(language):
    return {"fieldPath": "/data/text", language: [{"subPath": "/a", "operator": "add", "value": 1}]}


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (propagation(WEB, extra=nested(120)), "spec.extra: is nested more than 100"),
        (propagation(WEB, on=["a"] * 1001), "spec.placement.clusterAffinity.clusterNames: has 1,001 items"),
        (propagation(WEB, **{f"x{n}": 1 for n in range(101)}), "spec: has more than 100 unknown fields"),
        (propagation(WEB, on=[0] * 1000), "clusterNames[0]: must be text"),
        (preserving("{..*..*..*..*}"), "jsonPath: may have at most"),
        (preserving("{[*,*][*,*][*,*]}"), "jsonPath: may have at most"),
        (preserving("{[?match(@, '(a+)+b')]}"), "jsonPath: may have neither a regular expression"),
        (preserving(*["{.a}"] * 21), "statePreservation: may have at most 20 rules"),
        (override(WEB, plaintext=[ADD] * 201), "201 changes, and at most 200"),
        (override(WEB, fieldOverrider=[in_text("yaml")] * 11), "11 changes with fieldOverrider"),
        (override(WEB, plaintext=[patch("/spec/a", WEB, "copy")]), "plaintext[0].operator: must be 'add'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_policy_past_a_limit_is_invalid_and_still_holds_back_what_it_selects(policy, words):
    compiled = compile_policy(policy)
    assert words in compiled.defect
    assert len(compiled.findings) <= 100
    assert index_of(policy).selects(compiled, WEB)


@pytest.mark.parametrize("path", ["{..id}", "{.runs[*].id}", "{.runs[?@.note == 'a:b,*?'].id}"])
def test_the_usual_paths_are_within_the_limits(path):
    assert compile_policy(preserving(path)).defect is None
    status = {"runs": [{"id": "seven", "note": "a:b,*?"}]}
    assert preserved_labels(Failover(0, preserved=(("a", path),)), status) == {"a": "seven"}


def test_a_status_too_deep_to_search_preserves_nothing():
    assert preserved_labels(Failover(0, preserved=(("a", "{..id}"),)), nested(120, "a")) == {}


@pytest.mark.parametrize(
    ("obj", "overriders", "words"),
    [
        (config_map(text=MERGES), {"fieldOverrider": [in_text("yaml")]}, "its aliases expand"),
        (
            config_map(text="[" * 200 + "]" * 200),
            {"fieldOverrider": [in_text("yaml")]},
            "nested more than 100",
        ),
        (config_map(text="a: !!bool maybe"), {"fieldOverrider": [in_text("yaml")]}, "its tag"),
        (
            config_map(text="[" * 500 + "]" * 500),
            {"fieldOverrider": [in_text("json")]},
            "nested more than 100",
        ),
        (
            WEB,
            {"plaintext": [patch("/spec" + "/a" * n, nested(60, "a"), "add") for n in (1, 61)]},
            "nested more",
        ),
        (
            WEB,
            {"imageOverrider": [{"component": "Tag", "operator": "add", "value": "x" * 513}]},
            "512 characters",
        ),
        (WEB | {"extra": [0] * 50_000}, {"plaintext": [ADD] * 40}, "40 changes, and at most 39"),
        (
            deployment(containers=[{"name": "main", "args": 7}]),
            {"argsOverrider": [{"containerName": "main", "operator": "add", "value": ["a"]}]},
            "shape",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_override_that_would_run_away_fails_on_that_object(obj, overriders, words):
    with pytest.raises(OverrideError, match=words):
        index_of(override(obj, **overriders)).override(obj, member("a"), None)


def test_overrides_are_counted_across_policies():
    index = index_of(*(override(WEB, name=name, plaintext=[ADD] * 101) for name in "ab"))
    with pytest.raises(OverrideError, match="202 changes"):
        index.override(WEB, member("a"), None)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"replicas": 2**31 - 1}, "spec.replicas: has 2,147,483,647"),
        ({"extra": nested(120)}, "spec.extra: is nested"),
    ],
)
def test_a_source_that_is_edited_past_a_limit_keeps_its_copies_as_they_are(edit, words):
    world = World(propagation(WEB, divide=weights(a=1, b=1)), WEB).settle()
    before = world.shares, world.revisions
    world.objects = [WEB | {"spec": WEB["spec"] | edit}]
    assert f"Deployment team/web is not distributed: {words}" in world.settle().binding.status.message
    assert (world.shares, world.revisions) == before


def test_huge_weights_divide_the_most_replicas():
    web = deployment(replicas=10**6)
    world = World(propagation(web, divide=weights(a=2**62, b=2**62, c=1)), web).settle()
    assert world.shares == {"a": 500_000, "b": 500_000}


def bulky(manifest):
    manifest["spec"]["template"]["deploymentTemplate"]["spec"]["extra"] = [[0] * 1000] * 3
    return manifest


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (united([{"name": f"s{n}"} for n in range(101)]), "spec.topology.subsets: has 101 entries"),
        (united([{"name": "a"}], replicas=2**31 - 1), "spec.replicas: has 2,147,483,647 replicas"),
        (united([{"name": "a", "patch": nested(120, "a")}]), "subsets[0].patch: is nested more than 100"),
        (united([{"name": "a", "nodeSelectorTerm": {"matchExpressions": [{}]}}]), "matchExpressions[0].key"),
        (bulky(united([{"name": f"s{n}"} for n in range(100)])), "spec.template: copied for each subset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_united_deployment_past_a_limit_is_invalid(manifest, words):
    read_back, findings = read(manifest)
    assert read_back is None
    assert words in str(findings[0])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("text", "spec must be a mapping"),
        ({"units": [{"resource": "ecs"}] * 21}, "spec.units: has 21 entries"),
        (
            {"units": [{"resource": "ecs", "nodeSelector": {"a": {}}}]},
            r"spec.units\[0\].nodeSelector must map",
        ),
        ({"units": [{"resource": "ecs"}], "selector": {"a": nested(120)}}, "spec.selector.a: is nested"),
    ],
)
def test_a_bad_resource_policy_is_refused_by_field(spec, words):
    with pytest.raises(ValueError, match=words):
        tiers_from_resource_policy({"spec": spec})


def test_nested_lists_are_compared_once_at_each_level():
    def chain(leaf):
        for _ in range(45):
            leaf = {"a": [leaf]}
        return leaf

    assert list(differences(chain({"b": 1}), chain({"b": 2}))) == ["/a/0" * 45 + "/b"]


def test_a_preview_of_too_much_only_validates():
    objects = [config_map(f"c{n}") for n in range(501)]
    [result] = preview([propagation(*objects)], objects)
    assert (result.defects, result.outcomes) == ((), ())
    assert "more than 250,000" in result.warnings[-1]
