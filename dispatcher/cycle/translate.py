"""Between the planner's types and the queues', which know nothing of each other."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from dispatcher.cycle.messages import (
    Admit,
    AnyTicket,
    Decision,
    Holding,
    Place,
    PodTicket,
    QuotaTicket,
    Ticket,
    Wait,
)
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.flavors import may_use, rule_of
from dispatcher.planning.model.plan import Plan
from jobkinds.resources import PODS, Resources
from queues.model import (
    AdmittedWorkload,
    Assignment,
    Delay,
    FurtherPod,
    PendingWorkload,
    Start,
    UnassignedPods,
    Verdict,
)
from queues.quota.tree import devices


def as_request(ticket: Ticket | QuotaTicket) -> PendingWorkload:
    if isinstance(ticket, QuotaTicket):
        about = ticket.key, ticket.queue, ticket.namespace, ticket.priority, ticket.created
        return PendingWorkload(
            *about, ticket.requests, scheduling_key=None, name=f"a QueueUnit in {ticket.namespace}"
        )
    demand = ticket.demand
    bounds = (ticket.expected_seconds, demand.gang.deadline_seconds)
    requests, contention_key, namespace_free = _traits(_OfShape(demand.scheduling_key, demand))
    return PendingWorkload(
        key=demand.key,
        queue=ticket.queue,
        namespace=demand.namespace,
        priority=demand.priority,
        created=ticket.created,
        requests=requests,
        scheduling_key=demand.scheduling_key,
        name=f"{demand.namespace}/{demand.name}",
        contention_key=contention_key,
        expected_seconds=min((bound for bound in bounds if bound is not None), default=None),
        recovering=ticket.recovering,
        may_preempt=ticket.may_preempt,
        demand=demand,
        namespace_free=namespace_free,
        not_shareable=demand.gang.unbounded is not None,
        unbounded=demand.gang.unbounded,
    )


@dataclass(frozen=True, slots=True)
class _OfShape:
    scheduling_key: str
    demand: Demand = field(compare=False)


@lru_cache(maxsize=4096)
def _traits(any_job: _OfShape) -> tuple[Resources, Hashable, PendingWorkload | None]:
    """What jobs of one shape have in common."""
    demand = any_job.demand
    requests = demand.gang.requests | Resources({PODS: demand.gang.size})
    return requests, _hardware(demand, requests), _outline(demand, requests)


def _outline(demand: Demand, requests: Resources) -> PendingWorkload | None:
    """A namespace's quota, defaults and volumes can only rule places out. Plug-ins and rules about other
    pods can also let a job in, so a job with those has no outline."""
    try:
        about_pods = any(rules.about_pods for rules in demand.pod_rules(""))
    except ValueError:
        return None
    if about_pods or demand.plugins or demand.gangs:
        return None
    bare = replace(demand, key="", name="", namespace="", needs=(), avoid={})
    return PendingWorkload("", "", "", demand.priority, 0, requests, bare.scheduling_key, demand=bare)


def _hardware(demand: Demand, requests: Resources) -> Hashable:
    """Jobs that ask for the same devices, and choose their members and nodes alike, compete."""
    choices = set()
    for podset in demand.gang.podsets:
        spec = podset.template.get("spec", {})
        affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
        choice = spec.get("nodeSelector"), affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
        if any(choice):
            choices.add(json.dumps(choice, sort_keys=True))
    return devices(requests), frozenset(choices), repr(demand.rules)


def as_stand_in(ticket: AnyTicket) -> PendingWorkload:
    """Enough to give a job its place and a reason, when its pods can't be read."""
    job = ticket.demand if isinstance(ticket, Ticket) else ticket
    return PendingWorkload(
        job.key, ticket.queue, job.namespace, job.priority, ticket.created, Resources(), None
    )


def as_further_pod(ticket: PodTicket) -> FurtherPod:
    demand, vacancy = ticket.demand, as_spot(ticket.vacancy) if ticket.vacancy else None
    return FurtherPod(ticket.key, ticket.cluster, demand.gang.requests, vacancy, ticket.booked, demand)


def as_spot(planned: Plan) -> Assignment:
    nodes: dict[str, Resources] = {}
    unplaced = []
    total = Resources({PODS: sum(role.count for role in planned.roles)})
    for role in planned.roles:
        total += Resources(
            {name: amount * role.count for name, amount in role.requests.items() if name != PODS}
        )
        for slot in role.slots:
            amounts = role.requests * slot.count
            nodes[slot.node] = nodes[slot.node] + amounts if slot.node in nodes else amounts
        if rest := role.count - sum(slot.count for slot in role.slots):
            unplaced.append(UnassignedPods(role.requests * rest, partial(may_use, rule_of(role))))
    last_resort = planned.preempts or planned.autoscaled
    return Assignment(planned.cluster, total, nodes, planned, last_resort, tuple(unplaced))


def as_tenant(holding: Holding) -> AdmittedWorkload:
    spot = as_spot(holding.plan) if holding.plan else None
    return AdmittedWorkload(
        key=holding.key,
        queue=holding.queue,
        namespace=holding.namespace,
        priority=holding.priority,
        started=holding.started,
        usage=spot.requests if spot else holding.usage or Resources(),
        spot=spot,
        expected_seconds=holding.expected_seconds,
        stopping=holding.stopping,
        preempted_by=holding.preempted_by,
        replacement=as_spot(holding.replacement) if holding.replacement else None,
        out_of_reach=holding.out_of_reach,
    )


def as_decision(verdict: Verdict) -> Decision:
    match verdict:
        case Start(key, spot):
            return Place(key, spot.plan) if spot else Admit(key)
        case Delay(key, reasons):
            return Wait(key, reasons)
        case _:
            return verdict
