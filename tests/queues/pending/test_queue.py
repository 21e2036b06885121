from jobkinds.resources import Resources
from queues.model import Request
from queues.pending.queue import Lines, Tier


def asleep(**refusals):
    """A line for each name, waiting for room and for its own quota."""
    lines = Lines()
    for name, refusal in refusals.items():
        lines.add(Request(name, name, "ns", 0, 0, Resources(), "shape"), Tier.ORDINARY, 0, alone=False)
        lines.sleep(lines.line_of[name], ["room", f"quota of {name}"], refusal)
    return lines


def awake(lines):
    return sorted(line.queue for line in lines.awake)


def test_when_freed_room_has_gone_only_lines_with_other_news_get_a_turn():
    lines = asleep(same="full", different="fragmented", claimed=None, before="full", after="full")
    lines.announce("quota of before")
    lines.rouse("room")
    lines.announce("quota of after")

    lines.lull("room", "full")

    assert awake(lines) == ["after", "before", "claimed", "different"]


def test_a_lulled_line_still_waits_for_all_its_events():
    lines = asleep(a="full", b="full")
    lines.rouse("room")
    lines.lull("room", "full")

    lines.announce("quota of a")
    assert awake(lines) == ["a"]
    lines.rouse("room")
    assert awake(lines) == ["a", "b"]
