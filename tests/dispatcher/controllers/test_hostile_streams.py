"""Hostile objects go as bytes into the real controller's caches, and a healthy job beside them runs.

Containment would hide a crash here, so anything that is logged as our own failure fails the test.
"""

import itertools
import logging
import random
from contextlib import suppress
from inspect import isawaitable

import pytest
import uvloop
from pydantic import ValidationError
from pydantic_core import to_json

from benchmarks import scale_streams as streams
from benchmarks.scale_rig import PYTORCH, Rig
from dispatcher.api import names
from dispatcher.api.dispatch import Phase
from dispatcher.api.options import annotation
from dispatcher.controllers.jobs.resolver import RESOURCE_POLICY
from dispatcher.controllers.queries.controller import QueryController
from dispatcher.controllers.queues.config import KUBE_QUEUE, QUOTA_TREE
from dispatcher.kube.informer import Informer
from dispatcher.kube.scheme import job_kinds, job_resource, resource_of
from dispatcher.policies.model.objects import Ref
from dispatcher.query.objects import Query, Refused
from jobkinds import kind_of
from tests import hostile
from tests.english import is_english
from tests.hostile import mutated
from tests.waiting import soon

pytestmark = pytest.mark.slow

TEAM, CAREFUL = "team", "careful"
OWN_NODES = [f"a-careful-{n}" for n in range(2)]
# Far below the 1.5 MiB that etcd takes.
LARGEST_DISPATCH = 2**17


class Member:
    name, teams = "a", [TEAM, CAREFUL]
    nodes = [f"a-{pool}-{n}" for pool in ("cpu", "h100") for n in range(4)]


class Scene:
    """One member. The careful team has nodes of its own, so that no job may rightly take its room."""

    def __init__(self, seed):
        streams.reseed(seed)  # Or the scene would depend on the tests that ran before it.
        self.chance, self.rig, self.numbers = random.Random(seed), Rig(), itertools.count()
        self.controller, self.hub, self.jobs = self.rig.controller, self.rig.hub, []
        self.rig.fill_hub([Member])
        self.rig.join(Member)
        self.member_cache = self.rig.fleet.members[Member.name].cache
        for resource in (each for each in job_kinds() if each != PYTORCH):
            self.hub.kinds.informers[resource] = self.hub._job_informer(resource)
            self.member_cache.kinds.informers[resource] = self.member_cache._job_informer(resource)
            self.rig.fill("", self.member_cache.kinds.informers[resource], ())
        self.member_cache._on_kinds()
        for name in OWN_NODES:
            node = streams.node(name, taints=(CAREFUL,))
            node["metadata"]["labels"][hostile.ZONE] = CAREFUL
            self.feed(self.member_cache.nodes.informers[0], node)

    def feed(self, cache, obj):
        cache.feed(hostile.encoded({"type": "ADDED", "object": streams.stamped(obj)}) + b"\n")

    def named(self, obj, namespace=TEAM):
        own = {
            key: value for key, value in obj.get("metadata", {}).items() if key in ("labels", "annotations")
        }
        return obj | {"metadata": streams.meta(f"object-{next(self.numbers)}", namespace, **own)}

    def submit(self, job):
        self.feed(self.hub.kinds.informers[job_resource(kind_of(job))], job)
        spec = job.get("spec")
        if job["kind"] != "Job" or (isinstance(spec, dict) and spec.get("managedBy") == names.MANAGED_BY):
            self.jobs.append(job)  # Any other Job is the hub's own.

    def dispatch(self, job):
        about = job["metadata"]
        return self.hub.dispatches.items.get(
            (about["namespace"], names.dispatch_name(job["kind"], about["name"]))
        )

    def hostile_job(self):
        job = self.named(self.chance.choice(hostile.valid_jobs()))
        spoil = hostile.with_hostile_option if self.chance.random() < 0.2 else mutated
        self.submit(spoil(job, self.chance))

    def hostile_policy(self):
        """It selects a job of its own."""
        self.submit(job := self.named(self.chance.choice(hostile.valid_jobs())))
        policy = mutated(self.named(self.chance.choice(hostile.valid_policies(job))), self.chance)
        served = self.hub._policy_kinds
        group = policy["apiVersion"].partition("/")[0]
        [resource] = (
            r[0] for r in served._versions.values() if (r[0].group, r[0].kind) == (group, policy["kind"])
        )
        self.feed(self.cache_of(served, resource), policy)
        assert self.hub.policies.get(Ref.of(policy))

    def hostile_queue(self):
        quota = {"cpu": "40", streams.GPU: 8}
        flavors = [{"name": "h100", "nodeLabels": {"pool": "h100"}}]
        defaults = {
            "tiers": [{"name": "any", "nodeSelector": {"kubernetes.io/os": "linux"}}],
            "together": hostile.ZONE,
        }
        spec = {"guaranteed": quota, "limit": quota, "weight": 2, "flavors": flavors, "defaults": defaults}
        queue = self.named({"spec": spec | {"maxRunning": 3, "namespaces": [TEAM]}}, None)
        # A chain of parents, or a cycle.
        name = queue["metadata"]["name"]
        queue["spec"]["parent"] = self.chance.choice(
            [None, None, name, *(key[1] for key in self.hub.queues.items)]
        )
        if queue["spec"]["parent"] == names.DEFAULT_QUEUE:
            del queue["spec"]["parent"]
        self.feed(self.hub.queues, mutated(queue, self.chance))
        job = self.named(self.chance.choice(hostile.valid_jobs()))
        job["metadata"]["labels"] = {names.QUEUE: name}
        self.submit(job)

    def hostile_dialect(self):
        quotas, tiers = self.controller.queue_config._dialects, self.controller.resolver._tier_policies
        leaf = {"name": "leaf", "min": {"cpu": 1}, "max": {"cpu": "9"}, "namespaces": [TEAM]}
        units = [{"resource": "ecs", "max": 5, "nodeSelector": {"pool": "cpu"}}, {"resource": "elastic"}]
        served, resource, namespace, spec = self.chance.choice(
            [
                (quotas, KUBE_QUEUE, TEAM, {"queuePolicy": "FIFO", "priority": 1}),
                (quotas, QUOTA_TREE, "kube-system", {"root": leaf | {"name": "root", "children": [leaf]}}),
                (tiers, RESOURCE_POLICY, TEAM, {"selector": {}, "units": units}),
            ]
        )
        self.feed(
            self.cache_of(served, resource), mutated(self.named({"spec": spec}, namespace), self.chance)
        )
        job = self.named(self.chance.choice(hostile.valid_jobs()))
        job["metadata"] |= {"labels": {}, "annotations": {"scheduling.x-k8s.io/suspend": "true"}}
        self.submit(job)

    def hostile_pod(self):
        containers = [streams.container("main", "1", "1Gi", 1)]
        node = self.chance.choice(Member.nodes)
        pod = streams.pod(f"pod-{next(self.numbers):06}", TEAM, node, {"app": "hostile"}, containers, "Job")
        pod["spec"] = pod["spec"] | hostile.pod_rules()
        if self.chance.random() < 0.3:  # It passes itself off as one of ours.
            marks = dict.fromkeys((names.PLACEMENT, names.ATTEMPT), self.chance.choice(("1", "0", "9" * 63)))
            owner = self.chance.choice([job["metadata"]["uid"] for job in self.jobs] or ["nobody"])
            pod["metadata"]["labels"] |= marks | {
                names.HUB: streams.HUB,
                names.OWNER: owner,
                names.ROLE: "Worker",
            }
        self.feed(self.member_cache.pods, mutated(pod, self.chance))

    def hostile_node(self):
        node = streams.node(self.chance.choice(Member.nodes), taints=("spot",))
        self.feed(self.member_cache.nodes.informers[0], mutated(node, self.chance))

    async def hostile_query(self):
        widget, united = hostile.valid_workloads()
        subjects = [self.chance.choice(hostile.valid_policies(widget, united)), united]
        about = self.dispatch(self.chance.choice(self.jobs))
        question, arguments = self.chance.choice(
            [
                ("check", {"job": self.chance.choice(hostile.valid_jobs())}),
                ("check", {"job": {key: self.jobs[0][key] for key in ("apiVersion", "kind", "metadata")}}),
                ("preview", {"subjects": subjects, "context": [widget]}),
                ("why", {"namespace": TEAM, "dispatch": about.name}),
                ("drain", {"cluster": Member.name}),
            ]
        )
        if self.chance.random() < 0.8:
            arguments = mutated(arguments, self.chance, stored=False)
        spec = {"question": question, "namespace": TEAM, "publicKey": "", "arguments": arguments}
        queries = Informer(self.hub.api, resource_of(Query), Query.model_validate, lambda old, new: None)
        self.feed(queries, self.named({"spec": spec}, None))
        [query] = queries.items.values()
        with suppress(Refused, ValidationError):
            answer = QueryController(self.controller.query_context)._answer(query)
            to_json(await answer if isawaitable(answer) else answer)

    def cache_of(self, served, resource):
        if resource not in served.informers:
            served.informers[resource] = served._informer_for(resource)
        return served.informers[resource]

    def misbehave(self, times):
        kinds = [self.hostile_job] * 4 + [self.hostile_policy, self.hostile_pod] * 2
        kinds += [self.hostile_queue, self.hostile_dialect, self.hostile_node]
        for act in self.chance.choices(kinds, k=times):
            act()

    async def all_recorded(self):
        await self.rig.settle()
        await soon(lambda: all(map(self.dispatch, self.jobs)), timeout=10)

    async def run_healthy_job(self):
        job = streams.job(
            "healthy", CAREFUL, names.DEFAULT_QUEUE, CAREFUL, 2, 8, **{annotation("gang_mode"): "Check"}
        )
        for role in job["spec"]["pytorchReplicaSpecs"].values():
            role["template"]["spec"]["tolerations"] = [{"key": CAREFUL, "operator": "Exists"}]
        self.submit(job)
        await self.rig.settle()
        status = self.dispatch(job).status
        assert status.phase is Phase.STARTING, status.reason
        copies = self.member_cache.kinds.informers[PYTORCH]
        assert (CAREFUL, "healthy") in copies.items
        for pod in streams.gang_pods(job, status.placement):
            self.feed(self.member_cache.pods, pod)
        self.feed(copies, streams.copy_of(job, status.placement) | {"status": streams.job_status("Running")})
        await self.rig.settle()
        return self.dispatch(job).status


def numbers_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif type(value) is int:
        yield value


@pytest.mark.parametrize("seed", hostile.seeds(12))
def test_a_healthy_job_runs_beside_hostile_objects_and_every_job_is_told_why_it_waits(seed, caplog):
    async def run():
        scene = Scene(seed)
        scene.submit(scene.named(hostile.valid_jobs()[0]))
        scene.misbehave(12)  # What a restarted controller finds.
        await scene.rig.lead()
        scene.misbehave(12)
        await scene.all_recorded()
        for _ in range(6):
            await scene.hostile_query()
        assert (await scene.run_healthy_job()).phase is Phase.RUNNING
        for dispatch in map(scene.dispatch, scene.jobs):
            stored = dispatch.to_store()
            assert dispatch.status.reason and is_english(dispatch.status.reason)
            assert len(to_json(stored)) < LARGEST_DISPATCH
            assert all(-(2**63) <= number < 2**63 for number in numbers_in(stored))

    uvloop.run(run())
    assert not [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]
