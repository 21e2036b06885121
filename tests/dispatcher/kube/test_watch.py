"""Informers of one resource share one watch, and each still sees just what it selects."""

import asyncio

import pytest

from dispatcher.kube.health import Health, report_to
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import CONFIGMAP, POD
from dispatcher.kube.slim import SlimPod
from dispatcher.kube.watch import ListOptions
from tests.dispatcher.kube.builders import config_map
from tests.dispatcher.kube.test_informer_events import event, page, pod
from tests.waiting import soon


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ({"labels": "a=1,b"}, True),
        ({"labels": "a=2"}, False),
        ({"labels": "b="}, True),
        ({"labels": "c"}, False),
        ({"labels": "!c"}, True),
        ({"labels": "!a"}, False),
        ({"fields": "spec.nodeName=x"}, True),
        ({"fields": "spec.nodeName="}, False),
        ({"fields": "spec.absent="}, True),
    ],
)
def test_a_selection_matches_as_the_api_server_would(selector, matches):
    obj = {"metadata": {"labels": {"a": "1", "b": ""}}, "spec": {"nodeName": "x"}}
    assert ListOptions(POD, **selector).matches(obj) is matches


def test_a_stream_widens_only_where_its_followers_differ():
    names = ListOptions(POD, labels="a", metadata_only=True)
    assert names | names == names
    assert names | ListOptions(POD, labels="a") == ListOptions(POD, labels="a")
    assert names | ListOptions(POD, labels="b", metadata_only=True) == ListOptions(POD, metadata_only=True)


def test_an_informer_on_a_wider_stream_decodes_only_what_it_selects_and_has_yet_to_see():
    decoded, changes = [], []
    every = Informer(None, POD, dict, lambda *_: None, slim=SlimPod)
    unbound = Informer(
        None,
        POD,
        lambda obj: decoded.append(obj) or obj["metadata"]["name"],
        lambda *change: changes.append(change),
        fields="spec.nodeName=",
    )
    every.feed_page(page(10))
    unbound.feed_page(page(12))
    for informer in (every, unbound):
        informer.on_open(ListOptions(POD))

    before_its_list = event("ADDED", pod(11, "", "early")) + event("MODIFIED", pod(12, "x", "early"))
    every.feed(before_its_list + event("ADDED", pod(13, "")) + event("MODIFIED", pod(14, "x")), [unbound])

    assert changes == [(None, "a"), ("a", None)]
    assert decoded == [pod(13, "")]
    assert (len(every.items), every.version, unbound.version) == (2, 14, 14)


async def test_informers_come_and_go_and_a_failing_one_harms_no_other(connected, north, ns):
    def broken(*_):
        raise KeyError("broken")

    report_to(health := Health())
    north.create(CONFIGMAP, config_map(ns, "before"))
    async with connected() as (api, run):
        names = Informer(api, CONFIGMAP, dict, lambda *_: None, namespace=ns, metadata_only=True)
        run(names.run())
        await names.synced.wait()
        whole = Informer(api, CONFIGMAP, dict, broken, namespace=ns, labels="test")
        run(whole.run())
        await whole.synced.wait()

        north.create(CONFIGMAP, config_map(ns, "after") | {"data": {"a": "1"}})
        north.patch(CONFIGMAP, "before", ns, {"metadata": {"labels": None}})
        await soon(lambda: list(whole.items) == [(ns, "after")])
        assert whole.items[ns, "after"]["data"] == {"a": "1"}
        assert names.items[ns, "after"].keys() == {"metadata"}
        assert "labels" not in names.items[ns, "before"]["metadata"]
        assert f"ConfigMap {ns}/after" in {each.subject for each in health.failures.values()}


async def test_an_informer_that_cannot_list_leaves_the_others_watching(connected, north, ns):
    async with connected() as (api, run):
        sound = Informer(api, CONFIGMAP, dict, lambda *_: None, namespace=ns, labels="test")
        refused = Informer(api, CONFIGMAP, dict, lambda *_: None, namespace=ns, fields="no.such=field")
        run(sound.run())
        run(refused.run())
        await soon(lambda: refused.error and sound.synced.is_set())
        north.create(CONFIGMAP, config_map(ns))
        await soon(lambda: sound.items)
        assert sound.error is None and not refused.synced.is_set()


async def test_every_informer_lists_again_when_the_server_has_lost_their_place(connected, fleet, north, ns):
    north.create(CONFIGMAP, config_map(ns, "old"))
    async with connected() as (api, run):
        informers = [
            Informer(api, CONFIGMAP, dict, lambda *_: None, namespace=ns, **options)
            for options in ({"metadata_only": True}, {"labels": "test"})
        ]
        for informer in informers:
            run(informer.run())
            await informer.synced.wait()
        fleet.cut("north", refuse=True)
        north.create(CONFIGMAP, config_map(ns, "new"))
        north.delete(CONFIGMAP, "old", ns)
        await asyncio.to_thread(fleet.restart, "north")
        fleet.restore("north")
        await soon(lambda: all((ns, "new") in i.items and (ns, "old") not in i.items for i in informers))
