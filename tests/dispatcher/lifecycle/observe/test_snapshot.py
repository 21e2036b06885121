import pytest

from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.observe.pods import JobPod, PodStage
from dispatcher.lifecycle.observe.snapshot import JobOnMember


@pytest.mark.parametrize(
    ("seen_at", "stranded", "wake_at"),
    [([100], False, 100.5), ([99.5], True, None), ([10, 100], True, 100.5)],
    ids=["just bound", "its event is overdue", "an older pod was there"],
)
def test_a_pod_whose_node_is_unknown_is_not_stranded_at_once(seen_at, stranded, wake_at):
    pods = [
        JobPod(str(at), "ns", "pod", "job", 1, "w", PodStage.BOUND, node="new", since=at) for at in seen_at
    ]
    deadlines = Deadlines(100)

    member = JobOnMember(pods=pods).with_late_nodes(deadlines)

    assert (member.is_stranded(pods[-1]), deadlines.wake_at) == (stranded, wake_at)
