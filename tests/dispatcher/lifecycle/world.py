"""One job, two members and a controller, in memory, with every delay under the test's control.

Members behave as their operators, schedulers and kubelets do, one small move at a time. The controller sees
them only through watches that can lag, repeat and skip, and its writes land one by one. The job's queue is
kept by the real books and scheduler, and shared with rivals of one GPU each.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import count

from dispatcher.api.dispatch import DispatchStatus, NodeShare, PlacedRole, Placement, Reason
from dispatcher.api.enums import GangMode
from dispatcher.api.member import Contact
from dispatcher.api.options import JobOptions
from dispatcher.cycle import Admit, Holding, QuotaTicket, Scheduler
from dispatcher.lifecycle import actions as do
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.member_sync import actions_for, early_create
from dispatcher.lifecycle.observe.member_health import MemberHealth
from dispatcher.lifecycle.observe.pods import Crash, JobPod, PodStage
from dispatcher.lifecycle.observe.signals import HEALTHY
from dispatcher.lifecycle.observe.snapshot import (
    JobOnMember,
    JobSnapshot,
    RemoteJob,
    ResolvedJob,
    SchedulingResult,
)
from dispatcher.lifecycle.phases.advance import advance, wants_room
from dispatcher.lifecycle.scheduling import accounting
from dispatcher.lifecycle.scheduling.grants import PodGrants, asks
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.planning.snapshot.records import NodeRecord
from jobkinds import KINDS
from jobkinds.gang import Gang, PodSet
from jobkinds.kind import Outcome, State
from jobkinds.resources import Resources
from queues import QueueSpec

OWNER = "job"
MEMBERS = ("east", "west")
WATCHES = ("pods", "copy", "nodes")
ONE_GPU = Resources({"gpu": 1})


def podset(role, pods, min_count=None, **traits):
    return PodSet(role, pods, ONE_GPU, {}, pods if min_count is None else min_count, **traits)


RIGID = Gang((podset("Master", 1, leader=True), podset("Worker", 2)))
ELASTIC = Gang((podset("Worker", 3, min_count=2, elastic=True),))
SPARK = Gang((podset("driver", 1, leader=True), podset("executor", 2, min_count=0, follows=True)))


@dataclass
class Member:
    name: str
    pods: dict = field(default_factory=dict)
    copy: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    health: MemberHealth = field(default_factory=MemberHealth)

    def __post_init__(self):
        self.placement, self.schedules = None, True
        self.scaled_to = None
        """The size that an autoscaler has given its elastic role."""
        self.events = {watch: deque() for watch in WATCHES}
        self.seen = {watch: {} for watch in WATCHES}
        self.repeatable = {}

    def put(self, watch, key, value):
        getattr(self, watch)[key] = value
        self.events[watch].append((key, value))

    def remove(self, watch, key):
        if (last := getattr(self, watch).pop(key, None)) is not None:
            self.events[watch].append((key, last.vanished() if watch == "pods" else None))

    def change(self, pod, **changes):
        self.put("pods", pod.uid, replace(self.pods[pod.uid], **changes))

    @property
    def job(self):
        return self.copy.get(OWNER)

    def gang(self, serial=None):
        return [p for p in self.pods.values() if not p.placeholder and serial in (None, p.serial)]

    def has_kubelet(self, pod):
        return pod.node is None or not (pod.node not in self.nodes or self.nodes[pod.node].lost)


class Quota:
    """What a controller keeps in memory of the queue."""

    def __init__(self, limit, rivals):
        clusters = {name: Cluster(name) for name in MEMBERS}
        for cluster in clusters.values():
            cluster.set_node(NodeRecord("vast", {}, Resources({"gpu": 10**6, "pods": 10**6})))
        self.scheduler, self.consent, self.keys = Scheduler(clusters), PodGrants(), set()
        self.scheduler.set_queues([QueueSpec("default", limit={"gpu": limit} if limit else {})])
        for key in rivals:
            self.scheduler.hold(Holding(key, "default", "ns", 0, 0, 0, usage=ONE_GPU))

    def enter(self, status, sites, deadlines, *, deleted):
        placement = status.placement
        self.consent.keep_only(sites[placement.cluster].pods_of(placement) if placement else [])
        payer = accounting.Payer(OWNER, "ns", deleted=deleted)
        holdings = accounting.holdings_of(payer, status, sites, self.consent.grants, deadlines)
        for key in self.keys - {each.key for each in holdings}:
            self.scheduler.release(key)
        for each in holdings:
            self.scheduler.hold(each)
        self.keys = {OWNER, *(each.key for each in holdings)}

    def admits(self, key, requests, now):
        self.scheduler.want(QuotaTicket(key, "default", "ns", 0, now, requests))
        admitted = Admit(key) in self.scheduler.cycle(now)
        self.scheduler.unwant(key)
        return admitted

    @property
    def used(self):
        return self.scheduler.report()["default"].usage.get("gpu", 0)


class World:
    def __init__(
        self,
        gang=RIGID,
        mode=GangMode.RESERVE,
        *,
        replaces_failed=False,
        slow_to_stop=False,
        limit=None,
        **options,
    ):
        self.now, self.mode, self.replaces_failed = 1000.0, mode, replaces_failed
        self.slow_to_stop = slow_to_stop
        self.job = ResolvedJob("default", "digest", gang, JobOptions(**options))
        self.status = DispatchStatus()
        self.members = {name: Member(name) for name in MEMBERS}
        self.room = list(MEMBERS)
        """The members that the cycle offers, best first."""
        self.preemption, self.quiet_nodes = None, set()
        self.pending, self.late = deque(), deque()
        """The writes of the controller, and those of one that was deposed."""
        self.last_lines, self.serial = {}, count(1)
        self.placements, self.held, self.released, self.created = {}, set(), set(), []
        self.limit, self.rivals = limit, []
        self.quota = Quota(limit, self.rivals)

    # The controller.

    def sites(self):
        busy = {name for name, _ in self.pending}
        return {
            name: JobOnMember(
                member.health,
                member.seen["copy"].get(OWNER),
                list(member.seen["pods"].values()),
                member.seen["nodes"],
                {
                    node: self.now
                    for node, health in member.nodes.items()
                    if not (health.lost or node in self.quiet_nodes)
                },
                last_lines=self.last_lines,
                busy=name in busy,
            )
            for name, member in self.members.items()
        }

    def step(self, *, stored=True):
        """Returns whether anything was recorded or asked for."""
        deadlines, before = Deadlines(self.now), self.status
        status, _ = advance(before, JobSnapshot(self.job, self.sites(), self._ruling(deadlines)), deadlines)
        if early := early_create(before, status, self.sites()):
            self.pending.append((early.placement.cluster, early))
        if not stored:
            self._enter(deadlines)
            return False
        # Through JSON, as on the hub.
        self.status = status if status is before else DispatchStatus.model_validate(status.to_json())
        self.preemption = None
        self.placements |= {each.serial: each for each in (status.placement, status.next) if each}
        self._enter(deadlines)
        asked = [
            (name, each) for name, site in self.sites().items() for each in self._work(name, site, deadlines)
        ]
        self.pending += asked
        return status is not before or bool(asked)

    def rival_arrives(self):
        if self.quota.admits(key := f"rival-{next(self.serial)}", ONE_GPU, self.now):
            self.rivals.append(key)

    def rivals_leave(self):
        while self.rivals:
            self.quota.scheduler.release(self.rivals.pop())

    def _enter(self, deadlines):
        self.quota.enter(self.status, self.sites(), deadlines, deleted=self.job is None)

    def _work(self, name, site, deadlines):
        actions = actions_for(OWNER, self.status if self.job else None, name, site, deadlines)
        if not any(map(asks, actions)):
            return actions
        return self.quota.consent.filter(self.quota.scheduler, OWNER, self.status.placement, site, actions)

    def crash(self, *, deposed=False):
        """A new process lists everything. A deposed one's writes may yet land."""
        self.late += self.pending if deposed else ()
        self.pending.clear()
        for member in self.members.values():
            member.seen = {watch: {} for watch in WATCHES}
            if member.health.connected:
                member.health = replace(member.health, since=self.now)
                self.relist(member)
        self.quota = Quota(self.limit, self.rivals)
        self._enter(Deadlines(self.now))

    def deliver(self, member, watch):
        if not (member.health.connected and member.events[watch]):
            return False
        member.repeatable[watch] = member.events[watch].popleft()
        self._see(member, watch, *member.repeatable[watch])
        return True

    def repeat(self, member, watch):
        if member.health.connected and watch in member.repeatable:
            self._see(member, watch, *member.repeatable[watch])

    def relist(self, member, watches=WATCHES):
        """The events in between are lost."""
        for watch in watches:
            member.events[watch].clear()
            member.repeatable.pop(watch, None)
            truth = getattr(member, watch)
            for key in member.seen[watch].keys() - truth.keys():
                self._see(member, watch, key, member.seen[watch][key].vanished() if watch == "pods" else None)
            for key, value in truth.items():
                self._see(member, watch, key, value)

    def write(self, writes=None):
        writes = self.pending if writes is None else writes
        if not writes:
            return False
        name, action = writes.popleft()
        member = self.members[name]
        if member.health.connected:
            self._perform(member, action)
            if writes is self.pending and isinstance(action, do.CreateCopy):
                self.relist(member, ["copy"])  # The response is written through to the cache.
            if self.limit and isinstance(action, do.Release):
                self.relist(member, ["pods"])
        return True

    def _see(self, member, watch, key, value):
        seen = member.seen[watch]
        if value is None:
            seen.pop(key, None)
        else:
            seen[key] = value.merged_with(seen.get(key), self.now) if watch == "pods" else value

    def _ruling(self, deadlines):
        if not wants_room(self.status, self.job, deadlines):
            return SchedulingResult(preemption=self.preemption)
        departure, shunned = (
            self.status.departure,
            {each.cluster: each.barred for each in self.status.setbacks},
        )
        leaving = self.status.cluster if departure and departure.patient else None
        usable = [
            name
            for name in self.room
            if self.members[name].health.connected and not shunned.get(name) and name != leaving
            if not self.members[name].health.draining
        ]
        if not (usable and self.quota.admits(OWNER, self.job.gang.requests, self.now)):
            return SchedulingResult(
                obstacles=(Reason(code="NoRoom", message="no room"),), preemption=self.preemption
            )
        return SchedulingResult(
            self._offer(min(usable, key=shunned.__contains__)), preemption=self.preemption
        )

    def _offer(self, name):
        member, serial = self.members[name], self.status.placements + 1
        roles = []
        for each in self.job.gang.podsets:
            nodes = [f"{name}-{serial}-{each.role}-{index}" for index in range(each.count)]
            for node in set(nodes) - member.nodes.keys():
                member.put("nodes", node, HEALTHY)
            shares = tuple(NodeShare(node=node, count=1) for node in nodes)
            roles.append(PlacedRole.of(each, ONE_GPU).replace(nodes=shares, stage=int(each.follows)))
        self.relist(member, ["nodes"])
        return Placement(
            serial=serial,
            attempt=0,
            cluster=name,
            mode=self.mode,
            gated=self.mode is GangMode.CHECK and self.limit is not None,
            roles=roles,
            job_digest=self.job.digest,
            placed_at=self.now,
        )

    def _perform(self, member, action):
        exists = getattr(action, "pod", None) and action.pod.uid in member.pods
        match action:
            case do.CreatePlaceholder(placement, name, role, node):
                self.created.append(placement.serial)
                if name not in {pod.name for pod in member.pods.values()}:
                    self._new_pod(
                        member,
                        name,
                        placement.serial,
                        role.role,
                        PodStage.UNBOUND,
                        placeholder=True,
                        target=node,
                    )
            case do.CreateCopy(placement) if member.job is None:
                self.created.append(placement.serial)
                member.scaled_to = None
                member.placement, version = placement, str(next(self.serial))
                where = KINDS[0], "ns", "job", version, version, OWNER, placement.serial, placement.attempt
                member.put("copy", OWNER, RemoteJob(*where, Outcome(State.PENDING), created=int(self.now)))
            case do.Nominate(pod, node) if exists:
                member.change(pod, target=node)
            case do.Release(pod, node) if exists and member.pods[pod.uid].stage is PodStage.GATED:
                self.released |= {pod.serial} if self.mode is GangMode.RESERVE else set()
                member.change(pod, stage=PodStage.UNBOUND, target=node)
            case do.DeletePod(pod, force) if exists:
                self.delete(member, member.pods[pod.uid], force=force)
            case do.DeleteCopy(copy) if member.job and member.job.version == copy.version:
                member.remove("copy", OWNER)
            case do.ReadLastLines(pod):
                self.last_lines[pod.uid] = "Traceback"

    # The members.

    def delete(self, member, pod, *, force=False, loss=None):
        if force or pod.node is None or pod.finished:
            member.remove("pods", pod.uid)
        elif not pod.leaving:
            member.change(pod, grace_ends=self.now + 30, loss=loss)

    def exit(self, member, pod, code=0):
        crash = Crash("Error", code, "main", self.now) if code else None
        member.change(pod, stage=PodStage.FAILED if code else PodStage.SUCCEEDED, crash=crash)

    def move(self, member):
        """One move of its operator, scheduler or kubelets. Returns whether there was one to make."""
        return self._operate(member) or any(
            self._advance_pod(member, pod) for pod in list(member.pods.values())
        )

    def _operate(self, member):
        copy = member.job
        if copy is None or copy.outcome.state.terminal:
            return False
        roles, pods = member.placement.roles, member.gang(copy.serial)
        first = [pod for pod in pods if pod.role == roles[0].role]
        essential = {role.role for role in roles if role.min_count and not self.replaces_failed}
        if any(pod.stage is PodStage.SUCCEEDED for pod in first):
            return self._conclude(member, State.SUCCEEDED)
        if any(pod.role in essential and (pod.stage is PodStage.FAILED or pod.leaving) for pod in pods):
            return self._conclude(member, State.FAILED)
        if failed := next((pod for pod in pods if pod.stage is PodStage.FAILED), None):
            member.remove("pods", failed.uid)
            return True
        for role in roles:
            due = not role.follows or any(pod.stage is PodStage.RUNNING for pod in first)
            own, wanted = [pod for pod in pods if pod.role == role.role], role.count
            if role.elastic and member.scaled_to:
                wanted = member.scaled_to
                if surplus := [pod for pod in own[wanted:] if not pod.leaving]:
                    self.delete(member, surplus[0])
                    return True
            if due and len(own) < wanted:
                stage = (
                    PodStage.GATED
                    if member.placement.gated or member.placement.mode is GangMode.RESERVE
                    else PodStage.UNBOUND
                )
                self._new_pod(member, f"{role.role}-{next(self.serial)}", copy.serial, role.role, stage)
                return True
        return False

    def _conclude(self, member, state):
        outcome = Outcome(state, blames_pod=state is State.FAILED)
        member.put("copy", OWNER, replace(member.job, outcome=outcome, version=str(next(self.serial))))
        return True

    def _advance_pod(self, member, pod):
        if not member.has_kubelet(pod):
            return False
        if pod.leaving:
            if self.slow_to_stop and self.now < pod.grace_ends:
                return False
            member.remove("pods", pod.uid)
        elif pod.stage is PodStage.UNBOUND:
            node = pod.target or f"{member.name}-spare-{next(self.serial)}"
            if not member.schedules or (pod.target and node not in member.nodes):
                return False
            if not pod.target:
                member.put("nodes", node, HEALTHY)
                self.relist(member, ["nodes"])
            member.change(pod, stage=PodStage.BOUND, node=node)
            self._note_if_held(member, pod)
        elif pod.stage is PodStage.BOUND:
            member.change(pod, stage=PodStage.RUNNING)
        else:
            return False
        return True

    def _note_if_held(self, member, pod):
        bound = [p for p in member.pods.values() if p.placeholder and p.serial == pod.serial and p.node]
        if len(bound) == sum(role.count for role in self.placements[pod.serial].roles):
            self.held.add(pod.serial)

    def _new_pod(self, member, name, serial, role, stage, **fields):
        uid = f"pod-{next(self.serial)}"
        pod = JobPod(
            name, "ns", uid, OWNER, serial, role, stage, requests=ONE_GPU, created=int(self.now), **fields
        )
        member.put("pods", uid, pod)

    def set_contact(self, member, contact, **changes):
        if contact is not member.health.contact:
            changes["since"] = self.now
        member.health = replace(member.health, contact=contact, **changes)
        if contact is Contact.CONNECTED:
            self.relist(member)

    # Everybody in turn.

    def turn(self):
        """One fair round. Returns whether anything happened."""
        members = self.members.values()
        moves = [self.step(), self.write(), *map(self.move, members)]
        return any([*moves, *(self.deliver(member, watch) for member in members for watch in WATCHES)])

    def settle(self, seconds=0):
        """Until nothing more happens, and then again after each of that many seconds."""
        for second in range(seconds + 1):
            self.now += bool(second)
            assert any(not self.turn() for _ in range(500)), "it never comes to rest"
        return self.status

    @property
    def home(self):
        return self.members[self.status.cluster]

    def pod(self, role):
        return next(pod for pod in self.home.gang() if pod.role == role and pod.alive and not pod.leaving)
