from jobkinds.resources import Resources
from queues.model import PendingWorkload
from queues.pending.queue import PendingQueue, Precedence


def parked(**refusals):
    """A line for each name, waiting for room and for its own quota."""
    waiting = PendingQueue()
    for name, refusal in refusals.items():
        waiting.add(
            PendingWorkload(name, name, "ns", 0, 0, Resources(), "shape"), Precedence.ORDINARY, 0, alone=False
        )
        waiting.park(waiting.class_of[name], ["room", f"quota of {name}"], refusal)
    return waiting


def active(waiting):
    return sorted(group.queue for group in waiting.active)


def test_when_freed_room_has_gone_only_lines_with_other_news_get_a_turn():
    waiting = parked(same="full", different="fragmented", claimed=None, before="full", after="full")
    waiting.requeue_on("quota of before")
    waiting.requeue_tentatively("room")
    waiting.requeue_on("quota of after")

    waiting.undo_requeue("room", "full")

    assert active(waiting) == ["after", "before", "claimed", "different"]


def test_a_lulled_line_still_waits_for_all_its_events():
    waiting = parked(a="full", b="full")
    waiting.requeue_tentatively("room")
    waiting.undo_requeue("room", "full")

    waiting.requeue_on("quota of a")
    assert active(waiting) == ["a"]
    waiting.requeue_tentatively("room")
    assert active(waiting) == ["a", "b"]
