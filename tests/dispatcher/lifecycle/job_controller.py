"""The Job controller in memory, for an Indexed Job with `podReplacementPolicy: Failed` and no backoffLimit.

Like the real one, it takes any clean exit for a success, and keeps a pod until it has counted it.
"""

from dataclasses import replace

from dispatcher.lifecycle.observe.pods import PodStage
from jobkinds.batch import BatchJob
from jobkinds.completion import Counts
from jobkinds.indexes import Indexes
from jobkinds.kind import Outcome, State

BATCH, PARALLELISM = BatchJob(), 3
SPEC = {"completionMode": "Indexed", "completions": 8, "backoffLimitPerIndex": 1000}
RULES = BATCH.completion_rules({"spec": SPEC})


def outcome_at(completed):
    counts = Counts(len(completed), 0, completed)
    state = State.SUCCEEDED if RULES.has_succeeded(counts) else State.RUNNING
    return Outcome(state, cleans_up=True, pods_left=RULES.pods_left(counts), counts=counts)


def resume(member, copy, status):
    outcome = outcome_at(Indexes.parse(status.get("completedIndexes", "")))
    return member.rewrite(replace(copy, awaits_progress=False), outcome)


def count(member, copy, pods):
    before = copy.outcome.counts.completed_indexes
    completed = before | Indexes.of(pod.index for pod in pods if pod.stage is PodStage.SUCCEEDED)
    return completed != before and member.rewrite(copy, outcome_at(completed))


def sync(member, copy):
    """Returns whether there was a move to make."""
    pods = member.gang(copy)
    if copy.awaits_progress:
        return False
    if count(member, copy, pods):
        return True
    active = {pod.index for pod in pods if pod.alive}
    wanted = (n for n in range(RULES.completions) if n not in copy.outcome.counts.completed_indexes)
    index = next((n for n in wanted if n not in active), None)
    if index is None or len(active) >= PARALLELISM:
        return False
    return member.add_pod(copy.owner, copy.serial, "pod", PodStage.GATED, index=index)
