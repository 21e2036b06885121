"""The cache's ordering rules, driven by the bytes of lists and watches."""

import asyncio
import itertools
import json

import pytest

from dispatcher.kube import slices
from dispatcher.kube.errors import Expired
from dispatcher.kube.health import Health, report_to
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import POD
from dispatcher.kube.slim import SlimPod


def pod(version, node, name="a", uid="1"):
    metadata = {"name": name, "namespace": "n", "uid": uid, "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": {"nodeName": node, "volumes": []}}


def event(change, obj):
    return json.dumps({"type": change, "object": obj}).encode() + b"\n"


def page(version, *pods, token=""):
    return json.dumps(
        {"metadata": {"resourceVersion": str(version), "continue": token}, "items": pods}
    ).encode()


def following(*pods, decode=lambda obj: obj["spec"]["nodeName"] or None, **options):
    changes = []
    cache = Informer(None, POD, decode, lambda *change: changes.append(change), slim=SlimPod, **options)
    cache.feed_page(page(10, *pods))
    changes.clear()
    return cache, changes


def test_events_may_be_split_anywhere_and_are_pruned():
    cache, changes = following(decode=lambda obj: obj["spec"])
    for byte in event("ADDED", pod(11, "x")) + event("MODIFIED", pod(12, "x")):
        cache.feed(bytes([byte]))
    cache.apply_write(pod(13, "y"))
    assert changes == [(None, {"nodeName": "x"}), ({"nodeName": "x"}, {"nodeName": "y"})]


def test_an_object_that_decodes_to_nothing_leaves():
    cache, changes = following(pod(5, "x"))
    cache.feed(event("MODIFIED", pod(11, "")))
    assert (changes, cache.items) == ([("x", None)], {})


@pytest.mark.parametrize(("final", "expected"), [(False, [("x", None)]), (True, [("x", "y"), ("y", None)])])
def test_a_deletion_can_report_the_last_state(final, expected):
    cache, changes = following(pod(5, "x"), final=final)
    cache.feed(event("DELETED", pod(11, "y")))
    assert changes == expected


def test_a_relist_finds_deletions_and_replacements():
    cache, changes = following(pod(5, "x"), pod(6, "y", "b"))
    assert cache.feed_page(page(20, pod(15, "x", uid="2"), token="more")) == "more"
    cache.feed_page(page(20))
    assert changes == [("x", None), (None, "x"), ("y", None)]


def test_older_events_do_not_undo_an_observed_write():
    cache, changes = following(pod(5, "x"))
    cache.apply_write(pod(13, "z", uid="2"))
    cache.feed(
        event("MODIFIED", pod(11, "y"))
        + event("DELETED", pod(12, "y"))
        + event("ADDED", pod(13, "z", uid="2"))
    )
    assert changes == [("x", None), (None, "z")]


def test_a_late_response_does_not_undo_a_deletion():
    cache, _ = following(pod(5, "x"))
    cache.feed(event("DELETED", pod(12, "y")))
    cache.apply_write(pod(11, "y"))
    assert cache.items == {}


def test_writes_during_a_relist_are_ordered_against_it():
    cache, _ = following()
    cache.feed_page(page(20, pod(19, "listed"), token="more"))
    cache.apply_write(pod(18, "older"))
    cache.apply_write(pod(21, "newer", "b"))
    cache.feed_page(page(20))
    assert list(cache.items.values()) == ["listed", "newer"]


def test_an_observed_object_outside_the_selection_goes_at_a_bookmark():
    cache, changes = following()
    cache.apply_write(pod(11, "x"))
    cache.feed(event("BOOKMARK", {"metadata": {"resourceVersion": "12"}, "spec": {"containers": None}}))
    assert changes == [(None, "x"), ("x", None)]


def test_an_undecodable_object_is_skipped_without_being_quoted(caplog):
    cache, _ = following(pod(5, ["hunter2"]), pod(6, "y", "b"), pod(7, "z", "c"))
    cache.feed(event("MODIFIED", pod(11, ["hunter2"], "b")) + event("DELETED", pod(12, ["hunter2"], "c")))
    assert cache.items == {("n", "b"): "y"}
    assert "Pod n/a: Expected `str`, got `array` - at `$.spec.nodeName`" in caplog.text
    assert "hunter2" not in caplog.text


def test_an_error_event_raises():
    with pytest.raises(Expired):
        following()[0].feed(event("ERROR", {"status": "Failure", "code": 410, "reason": "Expired"}))


def test_the_echo_of_an_observed_write_is_not_decoded_again():
    decoded = []
    cache, _ = following(decode=lambda obj: decoded.append(obj) or obj["spec"]["nodeName"])
    cache.apply_write(pod(11, "x"))
    cache.feed(event("ADDED", pod(11, "x")) + event("BOOKMARK", pod(12, "")))
    assert (len(decoded), cache.items) == (1, {("n", "a"): "x"})


async def test_long_lists_take_turns_and_let_other_work_in(monkeypatch):
    monkeypatch.setattr(slices, "monotonic", itertools.count().__next__)
    caches = [following()[0] for _ in range(2)]
    data = page(20, *(pod(15, "x", f"pod-{number}") for number in range(1000)))
    lists = asyncio.gather(*(cache.absorb_page(data) for cache in caches))
    while len(caches[0].items) < 500:
        await asyncio.sleep(0)
    assert (len(caches[0].items), len(caches[1].items)) == (500, 0)
    caches[0].apply_write(pod(21, "newer", "pod-999"))
    await lists
    assert [len(cache.items) for cache in caches] == [1000, 1000]
    assert caches[0].items["n", "pod-999"] == "newer"


@pytest.mark.parametrize("depth", [250, 9990])
@pytest.mark.parametrize("slim", [SlimPod, None])
def test_an_object_of_any_depth_is_read_in_a_list_and_a_watch(depth, slim):
    def deepened(data):
        return data.replace(b'"volumes": []', b'"affinity": {"a":' + b"[" * depth + b"]" * depth + b"}", 1)

    cache = Informer(None, POD, lambda obj: obj["spec"]["nodeName"], lambda *_: None, slim=slim)
    cache.feed_page(deepened(page(10, pod(5, "x"), pod(6, "y", "b"))))
    cache.feed(deepened(event("ADDED", pod(11, "z", "c")) + event("ADDED", pod(12, "w", "d"))))
    assert list(cache.items.values()) == ["x", "y", "z", "w"]


@pytest.mark.parametrize("end", [event("MODIFIED", pod(12, "z")), event("DELETED", pod(12, ["x"])), None])
@pytest.mark.parametrize(("keep_last", "meanwhile"), [(True, ["x"]), (False, [])])
async def test_a_skipped_object_is_reported_until_it_is_mended_or_gone(end, keep_last, meanwhile):
    report_to(health := Health())
    cache, _ = following(pod(5, "x"), keep_last=keep_last)
    cache.feed(event("MODIFIED", pod(11, ["x"])))
    assert [each.reference["name"] for each in health.failures.values()] == ["a"]
    assert list(cache.items.values()) == meanwhile

    cache.feed(end) if end else cache.feed_page(page(20))
    assert not health.failures


def failing_on(refused):
    handled = []

    def handle(old, new):
        if new in refused:
            raise KeyError(new)
        handled.append((old, new))

    cache = Informer(None, POD, lambda obj: obj["spec"]["nodeName"], handle)
    cache.feed_page(page(10, pod(5, "x")))
    cache.feed(event("MODIFIED", pod(11, "y")))
    return cache, handled


async def test_a_change_whose_handler_raised_is_told_again():
    report_to(health := Health())
    cache, handled = failing_on(refused := {"y"})
    cache.retry()
    assert [(each.subject, each.count) for each in health.failures.values()] == [("Pod n/a", 2)]

    refused.clear()
    cache.retry()
    cache.retry()
    assert (handled, health.failures) == ([(None, "x"), ("x", "y")], {})


def test_a_deletion_that_was_missed_comes_before_the_namesake_that_followed():
    cache, handled = failing_on(refused := {None})
    cache.feed(event("DELETED", pod(12, "y")) + event("ADDED", pod(13, "z", uid="2")))
    refused.clear()
    cache.retry()
    assert handled[2:] == [("y", None), (None, "z")]


@pytest.mark.parametrize(("change", "told"), [("MODIFIED", ("x", "z")), ("DELETED", ("x", None))])
def test_a_version_that_the_handler_never_took_is_passed_over(change, told):
    cache, handled = failing_on({"y"})
    cache.feed(event(change, pod(12, "z")))
    cache.retry()
    assert handled == [(None, "x"), told]
