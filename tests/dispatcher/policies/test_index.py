import json

import pytest
import yaml

from dispatcher.planning.members.pipeline import pick
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.model.spec import OverrideError
from jobkinds.gang import InvalidJob
from tests import jobs
from tests.dispatcher.policies.builders import (
    ACK,
    GANG,
    config_map,
    deployment,
    fleet_selector,
    on_member,
    override,
    patch,
    placement,
    propagation,
    resource_override,
    thing,
    weights,
)
from tests.dispatcher.policies.world import index_of, member

WEB = deployment(labels={"tier": "front"})
BY_KIND = {"apiVersion": "apps/v1", "kind": "Deployment"}
BY_LABEL = BY_KIND | {"labelSelector": {"matchLabels": {"tier": "front"}}}
JOB = jobs.pytorch(queue=None)
JOB["metadata"]["namespace"] = "team"
A = member("a", 0, region="eu")


def overridden(obj, *policies):
    return index_of(*policies).override(obj, A, None)[0]


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (propagation(BY_KIND, name="z"), propagation(WEB, wide=True, priority=9)),
        (propagation(BY_KIND, name="z", priority=1), propagation(WEB)),
        (propagation(WEB, name="z"), propagation(BY_LABEL)),
        (propagation(BY_LABEL, name="z"), propagation(BY_KIND)),
        (propagation(WEB, name="a", api=ACK), propagation(WEB)),
    ],
)
def test_precedence_and_that_a_claim_stays(winner, loser):
    index = index_of(loser, winner)
    assert index.claim(WEB).ref == Ref.of(winner)
    assert index.claim(WEB, holder=Ref.of(loser)).ref == Ref.of(loser)


@pytest.mark.parametrize(("priority", "expected"), [(0, "place"), (1, "a")])
def test_preemption_needs_a_higher_rank(priority, expected):
    holder = propagation(WEB)
    index = index_of(holder, propagation(WEB, name="a", priority=priority, preemption="Always"))
    assert index.claim(WEB, holder=Ref.of(holder)).ref.name == expected


def test_a_namespaced_policy_selects_only_from_its_own_namespace():
    elsewhere = [thing("apps/v1", "Deployment", "web", "theirs"), thing("v1", "Namespace", "theirs", None)]
    policies = [propagation(*elsewhere, BY_KIND | {"namespace": "theirs"}), placement(*elsewhere), override()]
    index = index_of(*policies)
    assert not [
        each for each in elsewhere if index.claim(each) or index.bundles(each) or index.overrides(each)
    ]
    assert not index_of(propagation(BY_KIND, wide=True)).claim(
        thing("apps/v1", "Deployment", "dns", "kube-system")
    )


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("NamespaceWithResources", "Namespace Deployment ConfigMap"),
        ("NamespaceOnly", "Namespace"),
        ("NamespaceWithResourceSelectors", "Namespace Deployment"),
    ],
)
def test_a_namespaces_selection_scope(scope, expected):
    space = thing("v1", "Namespace", "team", None, {"env": "prod"})
    selector = fleet_selector(
        space, name="", labelSelector={"matchLabels": {"env": "prod"}}, selectionScope=scope
    )
    index = index_of(placement(selector, WEB, wide=True), namespaces={"team": {"env": "prod"}})
    objects = [space, WEB, config_map(), thing("apps/v1", "Deployment", "web", "theirs")]
    assert [each["kind"] for each in objects if index.bundles(each)] == expected.split()


@pytest.mark.parametrize(
    ("image", "component", "operator", "value", "expected"),
    [
        ("nginx", "Registry", "replace", "mirror.io:5000", "mirror.io:5000/nginx"),
        ("team/app:1", "Registry", "add", "mirror.io", "mirror.io/team/app:1"),
        ("localhost:5000/app:1", "Registry", "remove", "", "app:1"),
        ("a.io/team/app:1", "Repository", "replace", "other", "a.io/other:1"),
        ("a.io/app:1", "Tag", "add", "-gpu", "a.io/app:1-gpu"),
        ("a.io/app@sha256:ab12", "Tag", "replace", "2", "a.io/app:2"),
        ("app:1", "Tag", "replace", "sha256:ab12", "app@sha256:ab12"),
        ("a.io/app:1@sha256:ab12", "Registry", "replace", "b.io", "b.io/app:1@sha256:ab12"),
    ],
)
def test_images(image, component, operator, value, expected):
    policy = override(WEB, imageOverrider=[{"component": component, "operator": operator, "value": value}])
    assert container_of(overridden(deployment(image=image), policy))["image"] == expected


def test_overriders_apply_in_their_fixed_order_and_leave_the_source_alone():
    before = json.dumps(WEB)
    policy = override(
        WEB,
        plaintext=[
            patch("/spec/template/spec/containers/0/args/-", "last", "add"),
            patch("/metadata/annotations/a", "3"),
        ],
        argsOverrider=[
            {"containerName": "main", "operator": "add", "value": ["x", "y"]},
            {"containerName": "main", "operator": "remove", "value": ["x"]},
        ],
        commandOverrider=[
            {"containerName": "main", "operator": "add", "value": ["run"]},
            {"containerName": "other", "operator": "add", "value": ["no"]},
        ],
        labelsOverrider=[{"operator": "replace", "value": {"tier": "back", "absent": "x"}}],
        annotationsOverrider=[
            {"operator": "add", "value": {"a": "1", "b": "2"}},
            {"operator": "remove", "value": {"b": "", "c": ""}},
        ],
    )
    result = overridden(WEB, policy)
    assert (container_of(result)["command"], container_of(result)["args"]) == (["run"], ["y", "last"])
    assert (result["metadata"]["labels"], result["metadata"]["annotations"]) == ({"tier": "back"}, {"a": "3"})
    assert json.dumps(WEB) == before


def test_cluster_wide_and_vaguer_policies_go_first():
    def adding(word, *selected, **options):
        return override(
            *selected,
            name=word,
            argsOverrider=[{"containerName": "main", "operator": "add", "value": [word]}],
            **options,
        )

    policies = [
        adding("a", WEB),
        adding("b", WEB),
        adding("c", BY_LABEL),
        adding("d"),
        adding("e", WEB, wide=True),
        adding("f", WEB, on=["other"]),
    ]
    assert container_of(overridden(WEB, *policies))["args"] == list("edcab")


@pytest.mark.parametrize(
    ("language", "text"), [("json", '{"db": {"host": "a"}}'), ("yaml", "db:\n  host: a\n")]
)
def test_a_document_inside_a_field(language, text):
    policy = override(
        fieldOverrider=[
            {
                "fieldPath": "/data/file",
                language: [{"subPath": "/db/host", "operator": "replace", "value": "b"}],
            }
        ]
    )
    assert yaml.safe_load(overridden(config_map(file=text), policy)["data"]["file"]) == {"db": {"host": "b"}}
    with pytest.raises(OverrideError, match="does not hold one") as error:
        overridden(config_map(file="{sesame"), policy)
    assert "sesame" not in str(error.value)


def test_fleets_variables_selectors_and_placements():
    change = {
        "op": "add",
        "path": "/data/at",
        "value": "${MEMBER-CLUSTER-NAME}.${MEMBER-CLUSTER-LABEL-KEY-region}",
    }
    assert overridden(config_map(), resource_override(config_map(), change))["data"]["at"] == "a.eu"
    for selector in (None, on_member("b")):
        assert (
            "at"
            not in overridden(
                config_map(), resource_override(config_map(), change, clusterSelector=selector)
            )["data"]
        )
    with pytest.raises(OverrideError, match="a has no label zone"):
        overridden(
            config_map(),
            resource_override(config_map(), change | {"value": "${MEMBER-CLUSTER-LABEL-KEY-zone}"}),
        )

    scoped = resource_override(config_map(), overrideType="Delete")
    scoped["spec"]["placement"] = {"name": "place", "scope": "Namespaced"}
    assert index_of(scoped).override(config_map(), A, Ref.of(placement()))[0] is None
    assert index_of(scoped).override(config_map(), A, Ref.of(placement(name="other")))[0] == config_map()


def test_only_a_cluster_wide_override_can_change_what_a_role_grants():
    binding = thing("rbac.authorization.k8s.io/v1", "RoleBinding", "read", roleRef={"name": "view"})
    raising = {"plaintext": [patch("/roleRef/name", "admin")]}
    with pytest.raises(OverrideError, match="only a cluster-wide override"):
        overridden(binding, override(binding, **raising))
    assert overridden(binding, override(**raising)) == binding
    assert overridden(binding, override(binding, wide=True, **raising))["roleRef"]["name"] == "admin"


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [
        (propagation(JOB, on="ab", divide=GANG, api=ACK, suspension={"scheduling": True}), "ab"),
        (propagation(JOB, divide=weights(b=1, c=1)), "bc"),
        (propagation(JOB, suspension={"dispatchingOnClusters": {"clusterNames": ["a"]}}), "bc"),
        (
            propagation(
                JOB, placement={"clusterAffinities": [{"affinityName": n, "clusterNames": [n]} for n in "cb"]}
            ),
            "c",
        ),
        (placement(JOB, placementType="PickFixed", clusterNames=["b"]), "b"),
    ],
)
def test_a_policy_steers_a_job(policy, allowed):
    job_rules = index_of(policy).job_rules(JOB)
    assert "".join(pick(job_rules.rules, [member(name, 0) for name in "abc"], 0).chosen) == allowed
    assert job_rules.held is None


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"suspension": {"dispatching": True}}, "suspends"),
        ({"priority": "high"}, "is not valid: spec.priority"),
        ({"dependentOverrides": ["late"]}, "waits for the override policy late"),
    ],
)
def test_what_holds_a_job(spec, words):
    assert words in index_of(propagation(JOB, **spec)).job_rules(JOB).held


def test_a_jobs_overrides_and_preserved_state():
    assert index_of().job_rules(JOB) is None and index_of(override(WEB)).overridden(JOB, A) is JOB
    result = index_of(
        override(imageOverrider=[{"component": "Tag", "operator": "add", "value": "2"}])
    ).overridden(JOB, A)
    assert json.dumps(result).count("example.com/train:2") == 2
    with pytest.raises(InvalidJob, match="can't replace /spec/absent"):
        index_of(override(plaintext=[patch("/spec/absent", 1)])).overridden(JOB, A)

    paths = {"done": '{.conditions[?(@.type=="Saved")].step}', "long": "{.text}", "none": "{.absent}"}
    rules = [{"aliasLabelName": name, "jsonPath": path} for name, path in paths.items()]
    job_rules = index_of(
        propagation(JOB, failover={"application": {"statePreservation": {"rules": rules}}})
    ).job_rules(JOB)
    assert job_rules.state_labels({"conditions": [{"type": "Saved", "step": 7}], "text": "not a label"}) == {
        "done": "7"
    }
