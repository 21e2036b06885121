import pytest

from dispatcher.api.member import Contact
from dispatcher.lifecycle.observe.member_health import MemberHealth, ProbeState, fell_silent_together


def failing(state, *times):
    for time in times:
        state.failed(time, time + 2, "no answer", silence_seconds=5)
    return state


def connected():
    state = ProbeState()
    state.answered(1, caught_up=True)
    return state


def test_a_blip_is_not_silence_and_silence_dates_from_its_first_probe():
    state = failing(connected(), 10, 12)
    assert state.contact is Contact.CONNECTED

    state.answered(15, caught_up=True)
    failing(state, 20, 22, 24, 26)
    assert (state.contact, state.since) == (Contact.SILENT, 20)


def test_an_earlier_controllers_deadline_counts_only_if_the_silence_goes_on():
    assert failing(ProbeState(inherited_silence=3), 100, 104).since == 3

    interrupted = ProbeState(inherited_silence=3)
    interrupted.answered(99, caught_up=True)
    assert failing(interrupted, 100, 104).since == 100


@pytest.mark.parametrize(
    ("silent_since", "together"),
    [
        ([10, 10], False),
        ([10, None, None], False),
        ([10, 12, None], True),
        ([10, 12, None, None], False),
        ([10, 12, 14, None], True),
        ([10, 5000, None], False),
    ],
)
def test_most_of_a_fleet_of_three_or_more_falling_silent_together(silent_since, together):
    members = [failing(connected(), since, since + 4) if since else connected() for since in silent_since]

    assert fell_silent_together(members) is together


@pytest.mark.parametrize(
    ("health", "toleration", "lost_at"),
    [
        (MemberHealth(Contact.SILENT, 100), 60, 160),
        (MemberHealth(Contact.SILENT, 100, hold_until=130), 60, 160),
        (MemberHealth(Contact.SILENT, 100, hold_until=500), 60, 500),
        (MemberHealth(Contact.SILENT, 100), None, None),
        (MemberHealth(Contact.SILENT, 100, hub_suspect=True), 60, None),
        (MemberHealth(Contact.REFUSED, 100), 60, None),
        (MemberHealth(Contact.REFUSED, 100, hold_until=500, hub_suspect=True, confirmed_lost=True), None, 0),
        (MemberHealth(Contact.CONNECTED, 100, confirmed_lost=True), 60, None),
    ],
)
def test_when_a_member_counts_as_lost(health, toleration, lost_at):
    assert health.lost_at(toleration) == lost_at
