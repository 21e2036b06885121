"""Compares the planner's verdicts with exhaustive search."""

from collections import defaultdict

from dispatcher.planning.members.planner import plan
from dispatcher.planning.model.plan import Plan
from tests.dispatcher.planning.builders import cluster, is_permanent
from tests.dispatcher.planning.cases import make_case
from tests.dispatcher.planning.exhaustive import can_schedule


def compare(seeds):
    """The seeds, by what came of them: fits, refused, wrongly fits, wrongly refused or wrongly never."""
    outcomes = defaultdict(list)
    for seed in seeds:
        case = make_case(seed)
        answer = plan(case.demand, [cluster(*case.nodes, *case.pods)], now=0)
        if isinstance(answer, Plan):
            slots = {(role.role, slot.node): slot.count for role in answer.roles for slot in role.slots}
            outcome = "fits" if can_schedule(case, only=slots) else "wrongly fits"
        elif can_schedule(case):
            outcome = "wrongly never" if is_permanent(answer) else "wrongly refused"
        else:
            outcome = "refused"
        outcomes[outcome].append(seed)
    return outcomes
