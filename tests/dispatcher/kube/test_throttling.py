"""Against the API server's own priority and fairness."""

import asyncio
import itertools
from collections import defaultdict
from time import monotonic

import pytest

from dispatcher.kube.api import Api
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig, single_context
from dispatcher.kube.resource import CONFIGMAP, ROLE_BINDING, Resource
from tests.waiting import eventually

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io", "v1"
LEVEL = Resource(*FLOW_CONTROL, "prioritylevelconfigurations", "PriorityLevelConfiguration", False)
SCHEMA = Resource(*FLOW_CONTROL, "flowschemas", "FlowSchema", False)


@pytest.fixture
def throttled(fleet, north, ns):
    """The kubeconfig of a user whose calls are refused while another of them is being served."""
    named = {"metadata": {"name": ns}}
    role = {"apiGroup": ROLE_BINDING.group, "kind": "ClusterRole", "name": "cluster-admin"}
    binding = {"roleRef": role, "subjects": [{"kind": "User", "name": ns}]}
    north.create(ROLE_BINDING, {"metadata": {"name": ns, "namespace": ns}, **binding})
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    north.create(LEVEL, named | {"spec": {"type": "Limited", "limited": limited}})
    anything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    rule = {"subjects": [{"kind": "User", "user": {"name": ns}}], "resourceRules": [anything]}
    spec = {"priorityLevelConfiguration": {"name": ns}, "matchingPrecedence": 2, "rules": [rule]}
    north.create(SCHEMA, named | {"spec": spec})
    eventually(lambda: north.get(SCHEMA, ns)["status"]["conditions"][0]["status"] == "False")
    admin = Credentials(read_kubeconfig(fleet.kubeconfig("north", direct=True)))
    yield single_context("throttled", admin.cluster, admin.user | {"as": ns})
    for resource in (SCHEMA, LEVEL):
        north.delete(resource, ns)


async def test_a_call_answered_with_429_is_sent_again_only_after_retry_after(throttled, north, ns):
    sent, refused, numbers = defaultdict(list), defaultdict(list), itertools.count()
    async with await Api.connect(throttled) as api, asyncio.timeout(90):
        api.timeout = 90
        api.before_write = lambda: sent[asyncio.current_task()].append(monotonic())
        api.on_error = lambda error: refused[asyncio.current_task()].append((monotonic(), error))
        while not refused:
            names = [f"map-{number}" for number in itertools.islice(numbers, 4)]
            await asyncio.gather(
                *(api.create(CONFIGMAP, {"metadata": {"name": name, "namespace": ns}}) for name in names)
            )
    for call, refusals in refused.items():
        for (at, error), again in zip(refusals, sent[call][1:], strict=True):
            assert error.status == 429
            assert again - at >= error.retry_after >= 1
    made = [each for each in north.list(CONFIGMAP, ns) if each["metadata"]["name"].startswith("map-")]
    assert len(made) == len(sent)
