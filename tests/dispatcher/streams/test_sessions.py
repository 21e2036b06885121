import random
from collections import Counter

import pytest

from dispatcher.api.settings import StreamSettings
from dispatcher.query.objects import Refused
from dispatcher.streams.protocol import EXEC, PORT_FORWARD, StreamRefusal, StreamRefused, StreamRequest
from dispatcher.streams.sessions import StreamSession, StreamSessions, require_fresh_query
from dispatcher.streams.targets import StreamTarget

COMMAND, WEB = {"command": ["id"]}, {"port": 80}


def session(kind=EXEC, namespace="team"):
    target = StreamTarget(namespace, "job-a", "uid", "east", 1, "pod", "pod-uid", "main")
    return StreamSession(kind, "user", target, (80,) if kind is PORT_FORWARD else ())


def redeemed(sessions, ticket, now=0, what=COMMAND):
    try:
        return sessions.redeem(StreamRequest(ticket=ticket, **what), now)
    except StreamRefused as refusal:
        return refusal.reason


@pytest.mark.parametrize(
    ("kind", "what", "now", "refusal"),
    [
        (EXEC, COMMAND, 29.9, None),
        (EXEC, COMMAND, 30, StreamRefusal.STALE_TICKET),
        (EXEC, COMMAND, 90, StreamRefusal.UNKNOWN_TICKET),
        (EXEC, {}, 0, StreamRefusal.BAD_REQUEST),
        (EXEC, WEB, 0, StreamRefusal.BAD_REQUEST),
        (EXEC, COMMAND | WEB, 0, StreamRefusal.BAD_REQUEST),
        (PORT_FORWARD, WEB, 0, None),
        (PORT_FORWARD, {"port": 22}, 0, StreamRefusal.BAD_REQUEST),
        (PORT_FORWARD, COMMAND, 0, StreamRefusal.BAD_REQUEST),
        (PORT_FORWARD, COMMAND | WEB, 0, StreamRefusal.BAD_REQUEST),
    ],
)
def test_a_ticket_is_good_for_what_was_asked_and_not_for_long(kind, what, now, refusal):
    sessions, own = StreamSessions(StreamSettings()), session(kind)
    [ticket] = sessions.confirm(own, 1, 0)
    assert redeemed(sessions, ticket, now, what) is (refusal or own)
    assert sessions.open_streams.total() == (refusal is None)


def test_a_ticket_works_once_and_only_for_the_controller_that_issued_it():
    sessions, own = StreamSessions(StreamSettings()), session()
    [ticket] = sessions.confirm(own, 1, 0)
    assert redeemed(StreamSessions(StreamSettings()), ticket) is StreamRefusal.UNKNOWN_TICKET
    assert {redeemed(sessions, each) for each in ("", own.id, f"{own.id}.0")} == {
        StreamRefusal.UNKNOWN_TICKET
    }
    assert redeemed(sessions, ticket) is own
    sessions.release(StreamRequest(ticket=ticket), own)
    assert redeemed(sessions, ticket) is StreamRefusal.USED_TICKET


def test_a_confirmation_extends_the_session_but_not_its_old_tickets():
    sessions, own = StreamSessions(StreamSettings()), session()
    [old] = sessions.confirm(own, 1, 0)
    sessions.confirm(own, 0, 80)
    assert sessions.find(own.id, EXEC, "user", "team", 169) is own
    assert sessions.find(own.id, EXEC, "user", "team", 170) is None
    assert redeemed(sessions, old, 81) is StreamRefusal.STALE_TICKET


@pytest.mark.parametrize(
    "asker", [(PORT_FORWARD, "user", "team"), (EXEC, "other", "team"), (EXEC, "user", "b")]
)
def test_no_other_right_or_person_gets_at_a_session(asker):
    sessions, own = StreamSessions(StreamSettings()), session()
    sessions.confirm(own, 0, 0)
    assert sessions.find(own.id, *asker, 0) is None


def test_a_flood_of_requests_is_not_all_kept():
    sessions, first = StreamSessions(StreamSettings()), session()
    tickets = [each for _ in range(100) for each in sessions.confirm(first, 32, 0)]
    assert len(first.tickets) == 256 and redeemed(sessions, tickets[-1]) is first
    sessions.confirm(session(), 0, 90)
    assert sessions.find(first.id, EXEC, "user", "team", 0) is None


@pytest.mark.parametrize("seed", range(20))
def test_no_namespace_passes_its_limit_or_is_shut_out_by_others(seed):
    chance, sessions = random.Random(seed), StreamSessions(StreamSettings(per_namespace=6, total=9))
    held, refused = [], 0
    for _ in range(300):
        if held and chance.random() < 0.3:
            sessions.release(*held.pop(chance.randrange(len(held))))
        own, before = session(namespace=chance.choice("aabc")), Counter(sessions.open_streams)
        [ticket], namespace = sessions.confirm(own, 1, 0), own.target.namespace
        if redeemed(sessions, ticket) is own:
            held.append((StreamRequest(ticket=ticket), own))
            assert before.total() < 9 or before[namespace] < 9 // len({*before, namespace})
        else:
            refused += 1
            assert before[namespace] >= 3 and not own.tickets[ticket].used
        assert sessions.open_streams == Counter(each.target.namespace for _, each in held)
        assert max(sessions.open_streams.values()) <= 6
    assert refused


@pytest.mark.parametrize(
    ("kind", "port", "now", "needed"),
    [
        (EXEC, None, 1, True),
        (PORT_FORWARD, 80, 600, False),
        (PORT_FORWARD, 80, 601, True),
        (PORT_FORWARD, 81, 1, True),
    ],
)
def test_each_command_gets_an_event_and_each_port_one_in_ten_minutes(kind, port, now, needed):
    own = session(kind)
    own.recorded_at |= {None: 0, 80: 0}
    assert own.needs_event(port, now) is needed


def test_a_query_that_waited_for_a_controller_is_stale():
    require_fresh_query(1000, 1060)
    require_fresh_query(1000, 900)
    with pytest.raises(Refused, match="stale, having been made 61 s ago"):
        require_fresh_query(1000, 1061)
