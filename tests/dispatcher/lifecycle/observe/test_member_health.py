import pytest

from dispatcher.api.member import Contact
from dispatcher.lifecycle.observe.member_health import Liveness, fell_silent_together


def failing(liveness, *times):
    for time in times:
        liveness.failed(time, time + 2, "no answer", patience=5)
    return liveness


def connected():
    liveness = Liveness()
    liveness.answered(1, caught_up=True)
    return liveness


def test_a_blip_is_not_silence_and_silence_dates_from_its_first_probe():
    liveness = failing(connected(), 10, 12)
    assert liveness.contact is Contact.CONNECTED

    liveness.answered(15, caught_up=True)
    failing(liveness, 20, 22, 24, 26)
    assert (liveness.contact, liveness.since) == (Contact.SILENT, 20)


def test_an_earlier_controllers_deadline_counts_only_if_the_silence_goes_on():
    assert failing(Liveness(inherited_silence=3), 100, 104).since == 3

    interrupted = Liveness(inherited_silence=3)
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
