from copy import deepcopy

import pytest

from dispatcher.api import names
from dispatcher.ownership import with_job, with_policy
from dispatcher.policies.apply.work import Work, decide_apply, may_remove, work_for
from dispatcher.policies.dialects import compile_policy
from dispatcher.policies.model.binding import BindingSpec, TargetCluster, TargetState, new_binding
from dispatcher.policies.model.objects import Ref
from dispatcher.policies.placement.unit import PlacementUnit
from tests.dispatcher.policies.builders import claim, config_map, deployment, placement, propagation
from tests.dispatcher.policies.world import index_of, member

SETTINGS, DATA, WEB = map(Ref.of, (config_map(), claim(), deployment()))


def copy_of(obj):
    unit = PlacementUnit(index_of(), compile_policy(propagation(obj)), [obj])
    return unit.render(member("a", 0), TargetCluster(cluster="a")).objects[unit.source]


def theirs(obj, **metadata):
    return deepcopy(obj) | {"metadata": obj["metadata"] | {"resourceVersion": "5", **metadata}}


def ours(obj, **changes):
    return with_policy(copy_of(obj), None, "hub") | changes


def applying(**strategy):
    return placement(config_map(), strategy={"applyStrategy": strategy})


@pytest.mark.parametrize(
    ("policy", "live", "expected"),
    [
        (propagation(config_map()), None, "write"),
        (propagation(config_map()), ours(config_map()), None),
        (propagation(config_map()), ours(config_map(), data={"mode": "drifted"}), "write"),
        (propagation(config_map()), ours(config_map(mode="fast", dropped="1")), "write"),
        (propagation(config_map()), theirs(config_map()), "NotTakenOver"),
        (propagation(config_map(), conflictResolution="Overwrite"), theirs(config_map(mode="own")), "write"),
        (applying(), theirs(config_map(labels={names.HUB: "another"})), "NotTakenOver"),
        (propagation(config_map()), theirs(config_map(labels={names.HUB: "hub"})), "NotTakenOver"),
        (propagation(config_map()), theirs(ours(config_map()), labels={}), "write"),
        (propagation(config_map()), with_job(config_map(), "hub", "job", 1, ""), "write"),
        (applying(), theirs(config_map(), ownerReferences=[{"kind": "Operator"}]), "NotTakenOver"),
        (
            applying(allowCoOwnership=True),
            theirs(config_map(), ownerReferences=[{"kind": "Operator"}]),
            "write",
        ),
        (applying(whenToTakeOver="IfNoDiff"), theirs(config_map()), "write"),
        (applying(whenToTakeOver="IfNoDiff"), theirs(config_map(mode="own")), "NotTakenOver"),
        (applying(whenToApply="IfNotDrifted"), ours(config_map(), data={"mode": "drifted"}), "Drifted"),
        (applying(whenToApply="IfNotDrifted"), ours(config_map(mode="older")), "write"),
        (applying(type="ReportDiff"), None, "Missing"),
        (applying(type="ReportDiff"), theirs(config_map(mode="own")), "Drifted"),
    ],
)
def test_what_is_done_about_an_object(policy, live, expected):
    decision = decide_apply(Work(None, compile_policy(policy).placement), copy_of(config_map()), live, "hub")
    note = decision.failure or decision.drift
    assert ("write" if decision.write else note and note.reason) == expected


def test_a_dependency_yields_to_the_members_own_and_a_rivals_object_is_shared_only_if_it_is_the_same():
    spec, copy = compile_policy(propagation(deployment())).placement, copy_of(config_map())
    needed = decide_apply(
        Work(None, spec, dependencies=frozenset([SETTINGS])), copy, theirs(config_map(mode="own")), "hub"
    )
    assert (needed.write, needed.failure) == (False, None)
    assert decide_apply(Work(None, spec), copy, ours(config_map()), "hub", "rival").failure is None
    assert (
        decide_apply(Work(None, spec), copy, ours(config_map(mode="other")), "hub", "rival").failure.reason
        == "Conflict"
    )


def deleting(policy):
    return placement(config_map(), strategy={"deleteStrategy": {"propagationPolicy": policy}})


@pytest.mark.parametrize(
    ("policy", "gone", "expected"),
    [
        (propagation(deployment()), [], {WEB, SETTINGS}),
        (propagation(deployment()), [WEB], {WEB, SETTINGS}),
        (propagation(deployment()), [WEB, DATA], {WEB, SETTINGS, DATA}),
        (propagation(deployment(), preserveResourcesOnDeletion=True), [WEB], set()),
        (deleting(None), ["policy"], {WEB, SETTINGS}),
        (deleting("Delete"), ["policy"], {WEB, SETTINGS, DATA}),
        (deleting("Abandon"), ["policy"], set()),
        (deleting("Abandon"), [], {WEB, SETTINGS}),
    ],
)
def test_data_goes_only_when_somebody_asks(policy, gone, expected):
    spec, ref = compile_policy(policy).placement, Ref.of(policy)
    source, gone = ref if spec.bundled else WEB, [ref if each == "policy" else each for each in gone]
    removals = {"on_policy_deletion": spec.on_policy_deletion, "on_source_deletion": spec.on_source_deletion}
    binding = new_binding(source, spec.bundled).replace(
        spec=BindingSpec(source=source, policy=ref, resources=(WEB, SETTINGS, DATA), **removals)
    )
    work = work_for(
        binding,
        TargetCluster(cluster="a", state=TargetState.REMOVING),
        spec,
        None,
        lambda each: each not in gone,
    )
    assert work.removals.keys() == expected


def test_only_our_own_is_removed_and_inherited_data_only_on_request():
    inherited = with_policy(copy_of(claim()), theirs(claim()), "hub")
    assert may_remove(DATA, ours(claim()), "hub", False) and may_remove(DATA, inherited, "hub", True)
    assert not may_remove(DATA, with_policy(copy_of(claim()), inherited, "hub"), "hub", False)
    assert not may_remove(DATA, theirs(claim()), "hub", True) and not may_remove(
        DATA, ours(claim()), "another", True
    )
