"""The controller has one watch of each resource on each cluster, by the API servers' own count."""

import re
from collections import Counter

from dispatcher.api import names
from tests.dispatcher.policies.builders import (
    DYNAMIC,
    config_map,
    deployment,
    fleet_selector,
    placement,
    propagation,
    thing,
    united,
)
from tests.jobs import batch, pytorch
from tests.waiting import eventually

CRDS = "customresourcedefinitions.apiextensions.k8s.io"
_GAUGE = re.compile(
    r'^apiserver_longrunning_requests\{.*group="(.*?)",resource="(\w+)".*verb="WATCH".*} (\d+)$', re.M
)


def open_watches(fleet):
    counts = Counter()
    for cluster in ("hub", "east"):
        metrics = fleet.api(cluster).request("GET", "/metrics").decode()
        for group, resource, count in _GAUGE.findall(metrics):
            counts[cluster, f"{resource}.{group}".rstrip(".")] += int(count)
    return counts


def test_jobs_queues_and_policies_share_one_watch_of_each_resource(team, user, controller):
    settings, login = config_map(), thing("v1", "Secret", "login", data={"token": "aHVudGVyMg=="})
    web = deployment(volumes=[{"name": "a", "configMap": {"name": "settings"}}])
    subsets = united([{"name": "all"}], 1, name="subsets", strategy={"type": "Adaptive"})
    team.apply(propagation(web, subsets, on=["east"], divide=DYNAMIC, propagateDeps=True))
    team.apply(settings, login, web, subsets)
    # With a whole namespace, a policy watches every kind on the hub.
    namespace = fleet_selector(thing("v1", "Namespace", team.namespace, None))
    on_east = {"placementType": "PickFixed", "clusterNames": ["east"]}
    team.apply(placement(namespace, name=team.namespace, wide=True, **on_east))
    team.runs(web, east=2)
    team.runs(subsets, east=1)
    team.is_on(login, "east")
    for job in (batch(clusters=f"{names.CLUSTER}=east"), pytorch(gpus=1)):
        job["metadata"]["labels"] = {names.QUEUE: user.queue(job["kind"].lower())}
        user.reaches(user.submit(job), "Running")

    # Everybody's watches end and reopen now and then, so each count is the commonest of several.
    def usual_watches():
        samples = [open_watches(team.fleet) for _ in range(5)]
        return Counter({key: Counter(s[key] for s in samples).most_common(1)[0][0] for key in samples[0]})

    with_controller = usual_watches()
    controller.stop()

    def is_one_each():
        ours = with_controller - usual_watches()
        assert ours.pop(("east", "events")) == 2  # Those of nodes, and the one warning about pods.
        assert {key: count for key, count in ours.items() if count > 1} == {}
        shared = CRDS, "namespaces", "configmaps", "secrets", "serviceaccounts"
        assert {(cluster, resource) for cluster in ("hub", "east") for resource in shared} <= ours.keys()
        assert {("hub", "resourcequotas"), ("east", "pods"), ("east", "deployments.apps")} <= ours.keys()
        return True

    try:
        eventually(is_one_each)
    finally:
        controller.start()


def test_a_secret_edited_on_a_member_is_repaired_though_only_its_metadata_is_watched(team):
    login = thing("v1", "Secret", "login", data={"token": "aHVudGVyMg=="})
    team.apply(propagation(login, on=["east"]), login)
    team.is_on(login, "east")
    for token in ("b25l", "dHdv"):
        team.edit(login, {"data": {"token": token}}, "east")
        eventually(lambda: team.find(login, "east")["data"] == login["data"])
