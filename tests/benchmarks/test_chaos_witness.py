"""The verdicts of chaos can fail, and don't for a watch's lag."""

import pytest

from benchmarks.chaos_witness import Pod, Witness, gpus

OLD = Pod("east", "team", "a", "a", 10, "job", "uid", 1, "east-1", 4, "Running", False)
NEW = OLD._replace(member="west", name="b", uid="b", version=20, attempt=2, node="west-1")


@pytest.mark.parametrize(
    ("last", "after_gap", "lost_at", "together"),
    [
        ({"version": 15}, False, None, False),
        ({"version": 15, "phase": "Failed"}, False, None, False),
        ({"version": 25, "deleting": True}, False, None, True),
        ({"version": 25, "phase": "Failed"}, False, None, True),
        ({"version": 25, "phase": "Failed"}, True, None, False),
        ({"version": 25}, False, 15, False),
        ({"version": 25}, False, 22, True),
    ],
)
def test_two_pods_count_together_only_if_they_certainly_were(last, after_gap, lost_at, together):
    witness, last = Witness(), OLD._replace(**last)
    witness.lost_nodes |= {OLD.node: lost_at} if lost_at else {}
    # East's watch lags, so that we hear of the new pod first.
    witness.saw(None, OLD)
    witness.saw(None, NEW)
    witness.saw(OLD, last, after_gap)
    witness.saw(last, None)
    assert (gpus(witness.peak(["team"])), bool(witness.overlaps())) == (8 if together else 4, together)
    assert witness.peak(["another"]) == []


@pytest.mark.parametrize(("deleting", "reruns"), [(False, {"job"}), (True, set())])
def test_an_attempt_after_a_success_is_a_rerun_unless_that_was_told_to_stop(deleting, reruns):
    witness = Witness()
    witness.saw(None, OLD)
    witness.saw(OLD, OLD._replace(version=15, phase="Succeeded", deleting=deleting))
    witness.saw(None, NEW)
    assert witness.reruns("team", gang=1) == reruns
