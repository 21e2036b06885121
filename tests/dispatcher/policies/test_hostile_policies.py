"""Whatever a policy or its object holds, the core answers with data that the hub can store."""

import random

import pytest
from pydantic_core import to_json

from dispatcher.kube.decoding import parse
from dispatcher.policies.apply.health import available
from dispatcher.policies.apply.status import status_of
from dispatcher.policies.dialects import compile_policy
from dispatcher.policies.overrides.copies import dependencies_of, differences, portable
from dispatcher.policies.uniteddeployment.workloads import plan
from tests import hostile
from tests.dispatcher.policies.builders import propagation
from tests.dispatcher.policies.world import World, member

pytestmark = pytest.mark.slow

LARGEST_STATUS = 2**17


@pytest.mark.parametrize("seed", hostile.seeds(4))
def test_hostile_policies_and_sources_are_answered_and_never_raise(seed):
    chance, members = random.Random(seed), [member(name, 2) for name in "ab"]
    for _ in range(25):
        source = chance.choice(hostile.valid_workloads())
        written, original = chance.choice(hostile.valid_policies(source)), source
        if chance.random() < 0.5:
            written = parse(hostile.encoded(hostile.mutated(written, chance)))
        else:
            source = parse(hostile.encoded(hostile.mutated(source, chance)))
        policy, copy = compile_policy(written), portable(source)
        placing, others = (propagation(source), [written]) if "Override" in written["kind"] else (written, [])
        world = World(placing, copy, members=members, others=others)
        world.sick = {"a"}
        binding = world.settle().settle(60).binding
        answers = [
            binding.to_json(),
            status_of(policy, policy.findings, [binding], {}, 0),
            [*map(str, dependencies_of(copy))][:10],
            next(differences(copy, original), None),
            available(source | {"status": {"observedGeneration": 1}}),
            plan(source, {}, {}, 0).status.to_json() if source["kind"] == "UnitedDeployment" else None,
        ]
        assert len(to_json(answers)) < LARGEST_STATUS + len(answers[3] or "")
