"""A careless tenant. Its jobs may come to nothing, but they must stay within its quota and harm nobody."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from random import Random

from benchmarks.chaos_jobs import (
    CARELESS,
    LIMITS,
    NODE_GPUS,
    REFUSED,
    SETTINGS,
    URGENT,
    address,
    insist,
    nested,
    submit,
    witnessed,
)
from benchmarks.chaos_witness import Pod, Witness
from dispatcher.api.options import annotation
from dispatcher.kube.errors import ApiError, Invalid
from dispatcher.kube.resource import Resource
from dispatcher.kube.scheme import resource_of
from dispatcher.query.objects import Query
from dispatcher.query.sealing import OneTimeKey
from dispatcher.sandbox import Sandbox, SandboxError
from tests.jobs import batch, pytorch

ACTS = {
    "resubmit_slow_job": 16,
    "grow_past_limit": 16,
    "finish_in_part": 12,
    "preempt": 12,
    "suspend_and_resume": 12,
    "hostile_manifest": 14,
    "bad_policy": 8,
    "flood_of_queries": 5,
    "flood_of_refused_jobs": 5,
}
"""With their weights."""

_START_SECONDS = 8
_QUERIES = resource_of(Query)
_PLACEMENT = Resource("policy.karmada.io", "v1alpha1", "propagationpolicies", "PropagationPolicy")
_OVERRIDE = Resource("policy.karmada.io", "v1alpha1", "overridepolicies", "OverridePolicy")
_TIERS = Resource("scheduling.alibabacloud.com", "v1alpha1", "resourcepolicies", "ResourcePolicy")


class Tenant:
    def __init__(self, fleet: Sandbox, witness: Witness) -> None:
        self._fleet, self._hub, self._witness = fleet, fleet.api(), witness

    def resubmit_slow_job(self, random: Random) -> None:
        """Under its own name or a new one, while its pods still stop."""
        name = _name("slow", random)
        for _ in range(2):
            job = batch(name, 2, 3, behaviour={"shutdown-seconds": 3}, **_options(random))
            with self._submitted(job):
                self._pods_once_running(job)
            name = random.choice((name, _name("slow", random)))

    def grow_past_limit(self, random: Random) -> None:
        """On the member, as its autoscaler would, and then it shrinks again."""
        job = pytorch(_name("elastic", random), 2, 1, master=False, restart="OnFailure", **_options(random))
        most = LIMITS[CARELESS] + 3
        job["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": most, "rdzvBackend": "c10d"}
        with self._submitted(job), suppress(ApiError):
            for pod in self._pods_once_running(job)[:1]:
                for replicas in (most, 3):
                    scale = {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": replicas}}}}
                    self._fleet.api(pod.member).patch(*address(job), scale)
                    time.sleep(random.uniform(1, 3))

    def finish_in_part(self, random: Random) -> None:
        """Either the room of the pods that end is free, or further pods take it."""
        job = batch(_name("partial", random), 3, 2, **_options(random))
        job["spec"]["completions"] = random.choice((3, 4, 7))
        with self._submitted(job), suppress(ApiError, SandboxError):
            for pod in self._pods_once_running(job)[:2]:
                self._fleet.finish(pod.member, pod.namespace, pod.name)
            time.sleep(random.uniform(1, 3))

    def preempt(self, random: Random) -> None:
        options = _options(random) | {"pod": SETTINGS | {"priorityClassName": URGENT}}
        job = batch(_name("urgent", random), random.choice((1, 2)), NODE_GPUS, **options)
        with self._submitted(job):
            self._pods_once_running(job)
            time.sleep(random.uniform(0, 2))

    def suspend_and_resume(self, random: Random) -> None:
        job = pytorch(_name("paused", random), 1, 2, behaviour={"shutdown-seconds": 2}, **_options(random))
        with self._submitted(job):
            self._pods_once_running(job)
            for suspend in (True, False):
                insist(self._hub.patch, *address(job), {"spec": {"runPolicy": {"suspend": suspend}}})
                time.sleep(random.uniform(0, 3))

    def hostile_manifest(self, random: Random) -> None:
        job = witnessed(pytorch(_name("hostile", random), 1, 1), CARELESS)
        marks, worker = job["metadata"]["annotations"], job["spec"]["pytorchReplicaSpecs"]["Worker"]
        container = worker["template"]["spec"]["containers"][0]
        holder, key, value = random.choice(
            [
                (job["spec"], "extra", nested(250)),
                (job["spec"], "pytorchReplicaSpecs", ["Worker"]),
                (marks, annotation("tiers"), "[" * 3000),
                (marks, annotation("clusters"), "a in (" * 5000),
                (marks, annotation("max_failovers"), "9" * 5000),
                (worker, "replicas", 10**12),
                (worker, "replicas", 19_000),
                (container, "resources", {"limits": {"cpu": "1e999999"}}),
                (worker["template"]["spec"], "tolerations", [{"key": f"k{n}"} for n in range(9000)]),
            ]
        )
        holder[key] = value
        with self._created(address(job)[0], job):
            time.sleep(random.uniform(1, 6))

    def bad_policy(self, random: Random) -> None:
        settings = [{"apiVersion": "v1", "kind": "ConfigMap"}]
        deep = {"plaintext": [{"path": "/data/a", "operator": "add", "value": nested(250)}]}
        imagined = [{"apiVersion": f"example.com/v{n}", "kind": f"Kind{n}"} for n in range(50)]
        resource, spec = random.choice(
            [
                (_PLACEMENT, {"resourceSelectors": imagined, "placement": {}}),
                (_PLACEMENT, {"resourceSelectors": settings, "placment": nested(250)}),
                (_OVERRIDE, {"resourceSelectors": settings, "overrideRules": [{"overriders": deep}]}),
                (_TIERS, {"selector": {"no": "job"}, "units": "many"}),
                (_TIERS, {"selector": 7, "units": [nested(250)]}),
            ]
        )
        policy = {"metadata": {"name": _name("bad", random), "namespace": CARELESS}, "spec": spec}
        with self._created(resource, policy):
            time.sleep(random.uniform(1, 6))

    def flood_of_queries(self, random: Random) -> None:
        name, key = _name("query", random), OneTimeKey().public
        questions = [
            {"question": "check", "arguments": {"job": nested(250)}},
            {"question": "check", "arguments": {"job": pytorch(workers=10**9)}},
            {"question": "preview", "arguments": {"subjects": [{}, {"metadata": 7}]}},
            {"question": "why", "arguments": {"dispatch": 7}, "publicKey": "no key"},
            {"question": "logs", "arguments": {"dispatch": "absent", "follow": True}},
        ]
        for number in range(40):
            spec = {"namespace": CARELESS, "publicKey": key} | random.choice(questions)
            metadata = {"name": f"{name}-{number}", "labels": {"flood": name}}
            with suppress(ApiError):
                self._hub.create(_QUERIES, {"metadata": metadata, "spec": spec})
        time.sleep(random.uniform(1, 3))
        insist(self._hub.delete_all, _QUERIES, None, labels={"flood": name})

    def flood_of_refused_jobs(self, random: Random) -> None:
        name = _name("refused", random)
        jobs = [witnessed(batch(f"{name}-{n}", 1, 0, **_options(random)), REFUSED) for n in range(20)]
        for job in jobs:
            submit(self._hub, job)
        time.sleep(random.uniform(2, 6))
        for job in jobs:
            insist(self._hub.delete, *address(job))

    def _submitted(self, job: dict):
        return self._created(address(witnessed(job, CARELESS))[0], job)

    @contextmanager
    def _created(self, resource: Resource, manifest: dict) -> Iterator[None]:
        with suppress(Invalid):  # The hub's own refusal is as good as the controller's.
            insist(self._hub.create, resource, manifest)
        yield
        insist(self._hub.delete, resource, manifest["metadata"]["name"], CARELESS)

    def _pods_once_running(self, job: dict) -> list[Pod]:
        """None if it has to wait for long."""
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.3)
            if pods := [pod for pod in self._witness.running() if pod.job == job["metadata"]["name"]]:
                return pods
        return []


def _name(stem: str, random: Random) -> str:
    return f"{stem}-{random.getrandbits(32):x}"


def _options(random: Random) -> dict:
    return {"pod": SETTINGS, "gang_mode": random.choice(("Reserve", "Check"))}
