import asyncio
import json
import time

import pytest

from dispatcher.kube import calls
from dispatcher.kube.api import Api
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import (
    AlreadyExists,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    Unauthorized,
    Unreachable,
)
from dispatcher.kube.kubeconfig import read_kubeconfig
from dispatcher.kube.resource import CONFIGMAP, JOB, SECRET, SERVICE_ACCOUNT
from tests.dispatcher.kube.builders import config_map


class Awaited:
    """Lets one test drive either client."""

    def __init__(self, api):
        self.api = api

    def __getattr__(self, name):
        return lambda *args, **kwargs: asyncio.to_thread(getattr(self.api, name), *args, **kwargs)


@pytest.fixture(params=["async", "blocking"])
def client(request, fleet):
    async def connect(user=None, timeout=15):
        config = read_kubeconfig(fleet.kubeconfig("north"))
        config["users"][0]["user"] = user or config["users"][0]["user"]
        api = await Api.connect(config) if request.param == "async" else BlockingApi.connect(config)
        api.timeout = timeout
        return api if request.param == "async" else Awaited(api)

    return connect


@pytest.fixture
def token(fleet):
    return read_kubeconfig(fleet.kubeconfig("north"))["users"][0]["user"]["token"]


async def test_the_life_of_an_object(client, ns):
    api = await client()
    await api.create(CONFIGMAP, config_map(ns), dry_run=True)
    assert await api.find(CONFIGMAP, "one", ns) is None
    made = await api.create(CONFIGMAP, config_map(ns, a="1"))
    with pytest.raises(AlreadyExists):
        await api.create(CONFIGMAP, config_map(ns))
    await api.patch(CONFIGMAP, "one", ns, {"data": {"b": "2"}})
    await api.patch(CONFIGMAP, "one", ns, [{"op": "remove", "path": "/data/a"}], strategy="json")
    with pytest.raises(Conflict):
        await api.replace(CONFIGMAP, made)
    awkward = "é 🚀 \x7f\x85\u2028\ufffe\t\\/"
    assert (await api.apply(CONFIGMAP, config_map(ns, c=awkward)))["data"] == {"b": "2", "c": awkward}
    with pytest.raises(Conflict):
        await api.delete(CONFIGMAP, "one", ns, uid="another")
    for _ in range(2):
        await api.delete(CONFIGMAP, "one", ns, uid=made["metadata"]["uid"])
    with pytest.raises(NotFound):
        await api.get(CONFIGMAP, "one", ns)
    assert JOB in await api.discover("batch/v1")
    assert await api.discover("absent.example/v1") == []
    await api.close()


async def test_lists_are_paged_and_selected(client, north, ns, monkeypatch):
    monkeypatch.setattr(calls, "PAGE_SIZE", 2)
    for name in "abcde":
        north.create(CONFIGMAP, config_map(ns, name))
    api = await client()
    found = await api.list(CONFIGMAP, ns, labels={"test": "yes"})
    assert [(one["kind"], one["metadata"]["name"]) for one in found] == [
        ("ConfigMap", name) for name in "abcde"
    ]
    await api.delete_all(CONFIGMAP, ns, labels="test in (yes)")
    assert await api.list(CONFIGMAP, ns, labels="test") == []
    await api.close()


async def test_a_refused_secret_is_not_quoted(client, ns):
    api = await client()
    await api.create(SECRET, {"metadata": {"name": "key", "namespace": ns}})
    with pytest.raises(Invalid) as refused:
        await api.patch(SECRET, "key", ns, {"stringData": {"password": "hunter2"}, "data": 7})
    assert "hunter2" not in repr(refused.value)
    await api.close()


@pytest.mark.parametrize(
    ("refuse", "words"), [(False, "did not answer in time"), (True, "connection refused")]
)
async def test_silence_is_unreachable(client, fleet, north, refuse, words):
    api = await client(timeout=0.3)
    fleet.cut("north", refuse=refuse)
    with pytest.raises(Unreachable, match=words):
        await api.discover("v1")
    await api.close()


async def test_a_read_outlasts_a_short_outage(client, fleet, north):
    api = await client()
    fleet.cut("north", refuse=True)
    asyncio.get_running_loop().call_later(0.03, fleet.restore, "north")
    assert CONFIGMAP in await api.discover("v1")
    await api.close()


async def test_a_rotated_token_file_is_read_again(client, token, tmp_path, ns):
    file = tmp_path / "token"
    file.write_text("expired\n")
    api = await client({"tokenFile": str(file)})
    with pytest.raises(Unauthorized):
        await api.list(CONFIGMAP, ns)
    file.write_text(f"{token}\n")
    await api.create(CONFIGMAP, config_map(ns))
    await api.close()


async def test_a_plugin_runs_again_once_its_token_expires(client, north, token, tmp_path, ns):
    def issue(token, expiry):
        answer.write_text(json.dumps({"status": {"token": token, "expirationTimestamp": expiry}}))

    answer, account = tmp_path / "answer", {"metadata": {"name": "default", "namespace": ns}, "spec": {}}
    issue(
        north.create(SERVICE_ACCOUNT, account, subresource="token")["status"]["token"], "2001-01-01T00:00:00Z"
    )
    api = await client({"exec": {"command": "cat", "args": [str(answer)]}})
    with pytest.raises(Forbidden, match="system:serviceaccount"):
        await api.list(CONFIGMAP, ns)
    issue(token, "2999-01-01T00:00:00Z")
    await api.list(CONFIGMAP, ns)
    answer.unlink()
    await api.list(CONFIGMAP, ns)
    await api.close()


async def test_before_write_stops_writes_alone(connected, north, ns):
    def deposed():
        raise RuntimeError("deposed")

    async with connected() as (api, _):
        errors = []
        api.before_write, api.on_error = deposed, errors.append
        with pytest.raises(RuntimeError, match="deposed"):
            await api.create(CONFIGMAP, config_map(ns))
        await api.create(CONFIGMAP, config_map(ns), dry_run=True)
        assert await api.find(CONFIGMAP, "one", ns) is None
        assert [error.status for error in errors] == [404]


async def test_the_rate_limit_spreads_calls_past_the_burst(connected, ns):
    async with connected() as (api, _):
        api.limiter.rate, began = 20, time.monotonic()
        await asyncio.gather(*(api.find(CONFIGMAP, "one", ns) for _ in range(26)))
        assert time.monotonic() - began >= 0.29


def test_a_blocking_watch_resumes_after_a_lost_connection(fleet, north, ns):
    north.create(CONFIGMAP, config_map(ns))
    with BlockingApi.from_environment(fleet.kubeconfig("north")) as api:
        events = (
            (change, obj.get("data")) for change, obj in api.watch(CONFIGMAP, ns, labels="test", timeout=20)
        )
        assert next(events) == ("ADDED", None)
        north.patch(CONFIGMAP, "one", ns, {"data": {"a": "1"}})
        assert next(events) == ("MODIFIED", {"a": "1"})
        fleet.cut("north", refuse=True)
        north.delete(CONFIGMAP, "one", ns)
        fleet.restore("north")
        assert next(events) == ("DELETED", {"a": "1"})
        assert list(api.watch(CONFIGMAP, ns, labels="test", timeout=0.2)) == []


async def test_calls_in_line_for_a_silent_server_give_up_together(connected, fleet, north, ns):
    async with connected() as (api, _):
        api.timeout = 0.2
        fleet.cut("north")
        sent = []
        api.before_write = lambda: sent.append(1)
        burst = (api.create(CONFIGMAP, config_map(ns)) for _ in range(2000))
        assert {type(error) for error in await asyncio.gather(*burst, return_exceptions=True)} == {
            Unreachable
        }
        assert len(sent) < 1000
