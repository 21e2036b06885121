from dispatcher.policies.apply.status import status_of
from dispatcher.policies.dialects import compile_policy
from tests.dispatcher.policies.builders import config_map, deployment, override, patch, placement, propagation
from tests.dispatcher.policies.world import SILENT, World, member


def rolling(policy=None, **limits):
    strategy = {"rollingUpdate": limits}
    return World(
        placement(config_map(), strategy=strategy, **(policy or {})),
        config_map(),
        members=map(member, "abcde"),
    ).settle()


def release(world, version):
    """Returns a function that gives the members that have changed since."""
    before, world.objects = world.revisions, [config_map(version=version)]
    return lambda: "".join(name for name, revision in world.revisions.items() if revision != before[name])


def test_a_percentage_of_members_rounds_up():
    world = rolling()
    updated = release(world, "2")
    world.step()
    assert updated() == "ab"
    world.settle()
    assert updated() == "abcde"


def test_a_bad_release_halts_and_does_not_spread_to_a_member_that_stumbles():
    world = rolling(maxUnavailable=1)
    updated = release(world, "bad")
    world.step()
    world.sick = {"a"}
    assert world.settle(10_000) and updated() == "a"
    world.sick = {"a", "c"}
    assert world.settle() and updated() == "a"

    policy = compile_policy(world.policy)
    status = status_of(policy, [], [world.binding], {}, world.now)
    conditions = {each["type"]: each["status"] for each in status["conditions"]}
    assert (
        conditions["ResourcePlacementRolloutStarted"] == conditions["ResourcePlacementAvailable"] == "False"
    )
    assert "until a, c is available" in status["placementStatuses"][1]["conditions"][-1]["message"]
    assert status_of(policy, [], [world.binding], status, world.now + 60) == status

    updated = release(world, "fixed")
    world.step()
    assert updated() == "ac"
    world.sick = set()
    assert world.settle() and updated() == "abcde"


def test_a_silent_member_does_not_keep_a_fix_from_a_broken_one():
    world = rolling(maxUnavailable=1)
    world.sick, world.clusters["e"].unavailable = {"a"}, SILENT
    updated = release(world.settle(), "fixed")
    assert world.settle() and updated() == "a"


def test_objects_that_cannot_say_are_available_after_the_period():
    world = rolling(maxUnavailable=1, unavailablePeriodSeconds=60)
    world.untracked = True
    updated = release(world.settle(60), "2")
    assert world.settle().settle(59) and updated() == "a"
    assert world.settle(1) and updated() == "ab"


def test_moving_to_other_members_stays_within_surge_and_unavailability():
    world = rolling({"placementType": "PickFixed", "clusterNames": ["a", "b"]}, maxUnavailable=0, maxSurge=1)
    world.policy["spec"]["policy"]["clusterNames"] = ["c", "d"]
    for _ in range(10):
        targets = world.step().status.targets
        assert sum(each.state != "Scheduled" for each in targets) <= 3
        assert sum(each.available for each in targets) >= 2
    assert world.states == {"c": "Bound", "d": "Bound"}


def test_suspension_and_failed_overrides_hold_only_the_members_concerned():
    web = deployment()
    broken = override(web, on=["b"], plaintext=[patch("/spec/nothing", 1)])
    policy = propagation(web, suspension={"dispatchingOnClusters": {"clusterNames": ["a"]}})
    world = World(policy, web, others=[broken]).settle()
    assert world.states == {"a": "Scheduled", "b": "Scheduled", "c": "Bound"}
    assert "OverridePolicy team/adjust fails on Deployment team/web" in world.binding.target("b").waiting


def test_a_policy_that_is_broken_by_an_edit_changes_nothing():
    world = rolling()
    before = world.revisions
    world.policy["spec"]["policy"] = {"placementType": "PickN"}
    world.objects = []
    assert world.settle().revisions == before and not world.binding.spec.retired
    assert "PickN needs numberOfClusters" in world.binding.status.message
