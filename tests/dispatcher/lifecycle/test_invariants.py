"""The design's invariants hold under any order of faults, late events and crashes."""

import random
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from dispatcher.api.dispatch import DispatchStatus
from dispatcher.api.enums import GangMode
from dispatcher.api.member import Contact
from dispatcher.lifecycle.observe.pods import PodStage
from dispatcher.lifecycle.observe.signals import DisruptionSignal, NodeHealth
from dispatcher.lifecycle.observe.snapshot import Preemption
from dispatcher.lifecycle.scheduling import accounting
from jobkinds.kind import State
from tests.dispatcher.lifecycle.world import ELASTIC, MEMBERS, RIGID, SPARK, WATCHES, World

members, watches, picks = st.sampled_from(MEMBERS), st.sampled_from(WATCHES), st.integers(0, 5)


class Chaos(RuleBasedStateMachine):
    limit = None

    @initialize(
        gang=st.sampled_from([RIGID, ELASTIC, SPARK]),
        mode=st.sampled_from(GangMode),
        replaces_failed=st.booleans(),
        slow_to_stop=st.booleans(),
        head_start=st.sampled_from([0, 5, 10, 15, 20, 60, 60]),
        pace=st.sampled_from([0, 1, 3, 15]),
    )
    def start(self, gang, mode, replaces_failed, slow_to_stop, head_start, pace):
        habits = {"replaces_failed": replaces_failed, "slow_to_stop": slow_to_stop}
        self.world = World(gang, mode, **habits, limit=self.limit, max_failovers=1000)
        self.excused = set()
        """Placements that may overlap a later one: those on a member that fell silent."""
        self.hit = set()
        """Placements that lost a pod, whose clean exit may be a checkpoint."""
        self.result = self.succeeded = None
        self.troubled, self.pace = False, pace
        self.fairly(head_start)

    def pod(self, name, pick, *, running=False):
        member = self.world.members[name]
        pods = [
            pod
            for pod in member.pods.values()
            if not running or (pod.stage is PodStage.RUNNING and not pod.placeholder)
        ]
        pods = [pod for pod in pods if not pod.leaving and member.has_kubelet(pod)]
        return (member, pods[pick % len(pods)]) if pods else (member, None)

    @rule(turns=st.integers(1, 40))
    def fairly(self, turns):
        for _ in range(turns):
            self.world.turn()
            self.holds()

    @rule(stored=st.booleans())
    def step(self, stored):
        self.world.step(stored=stored)

    @rule()
    def write(self):
        self.world.write()

    @precondition(lambda self: self.world.late)
    @rule()
    def late_write(self):
        self.troubled = True
        self.world.write(self.world.late)

    @rule(name=members, moves=st.integers(1, 8))
    def member_moves(self, name, moves):
        for _ in range(moves):
            self.world.move(self.world.members[name])

    @rule(name=members, watch=watches, how=st.sampled_from(["deliver", "repeat", "lose"]))
    def event(self, name, watch, how):
        member = self.world.members[name]
        if how != "lose":
            getattr(self.world, how)(member, watch)
        elif member.health.connected:
            self.world.relist(member, [watch])

    @rule(deposed=st.booleans())
    def crash(self, deposed):
        # Under Check nothing gates what a deposed leader creates, so it runs until it is swept.
        # And its last releases are in nobody's books until the watch shows them.
        self.world.crash(deposed=deposed and self.world.mode is GangMode.RESERVE and not self.limit)

    @rule(seconds=st.sampled_from([0.3, 1, 6, 61, 130, 700]))
    def time_passes(self, seconds):
        self.world.now += seconds
        self.troubled |= seconds > 1

    @rule(
        name=members,
        pick=picks,
        loss=st.sampled_from([None, DisruptionSignal("Evicted", "test")]),
        force=st.booleans(),
    )
    def lose_pod(self, name, pick, loss, force):
        member, pod = self.pod(name, pick)
        if pod:
            self.troubled = True
            self.hit.add(pod.serial)
            self.world.delete(member, pod, loss=loss, force=force)

    @rule(name=members, pick=picks, dies=st.booleans())
    def node_trouble(self, name, pick, dies):
        member, pod = self.pod(name, pick, running=True)
        if pod:
            self.troubled, sign = True, DisruptionSignal("NodeLost" if dies else "SpotReclaim", "test")
            member.put(
                "nodes", pod.node, NodeHealth(down=sign, lost=True) if dies else NodeHealth(warning=sign)
            )

    @rule(name=members, pick=picks, code=st.sampled_from([0, 0, 1]))
    def pod_exits(self, name, pick, code):
        member, pod = self.pod(name, pick, running=True)
        if pod:
            self.troubled |= bool(code)
            self.world.exit(member, pod, code)

    @rule(name=members, contact=st.sampled_from([Contact.CONNECTED, Contact.SILENT, Contact.REFUSED]))
    def contact(self, name, contact):
        self.world.set_contact(self.world.members[name], contact)

    @rule(room=st.lists(members, unique=True))
    def room_changes(self, room):
        self.world.room = room

    @precondition(lambda self: self.world.job)
    @rule(order=st.sampled_from(["suspend", "resume", "move", "edit", "preempt"]))
    def somebody_steers(self, order):
        world = self.world
        changes = {
            "suspend": {"suspended": True},
            "resume": {"suspended": False},
            "move": {"move": (world.status.attempt, None)},
            "edit": {"digest": f"{world.job.digest}+"},
        }
        world.job = replace(world.job, **changes.get(order, {}))
        world.preemption = Preemption("another", "test") if order == "preempt" else None

    @rule(name=members, as_it_is_stopped=st.booleans())
    def job_succeeds(self, name, as_it_is_stopped):
        world, member = self.world, self.world.members[name]
        pods = member.gang(member.job.serial) if member.job else []
        if pods and all(
            pod.stage is PodStage.RUNNING and not pod.leaving and member.has_kubelet(pod) for pod in pods
        ):
            if as_it_is_stopped and world.job:
                self.somebody_steers("preempt")
                world.step()
            for pod in pods:
                world.exit(member, pod)
            world.move(member)
            if member.job.outcome.state is State.SUCCEEDED and member.job.serial not in self.hit:
                self.succeeded = self.succeeded or member.job

    @invariant()
    def goes_on(self):
        """Without some progress after each rule, few runs would get past the first start."""
        self.holds()
        self.fairly(self.pace)

    def holds(self):
        world, status = self.world, self.world.status
        for name, member in world.members.items():
            if member.health.contact is Contact.SILENT and world.now - member.health.since >= 120:
                self.excused |= {serial for serial, each in world.placements.items() if each.cluster == name}
        self.whole_or_nothing()
        self.one_live_attempt()
        self.a_finished_job_never_runs_again()
        assert set(world.created) <= world.placements.keys(), "intent before action"
        assert self.troubled or self.excused or status.failovers == 0, "nothing moves without evidence"

    def whole_or_nothing(self):
        assert self.world.released <= self.world.held

    def one_live_attempt(self):
        live = {
            pod.serial
            for member in self.world.members.values()
            for pod in member.gang()
            if pod.stage is PodStage.RUNNING and member.has_kubelet(pod) and pod.serial not in self.excused
        }
        assert len(live) <= 1

    def a_finished_job_never_runs_again(self):
        status = self.world.status
        if self.result:
            assert (status.phase, status.placements) == self.result
        elif status.phase.finished:
            self.result = status.phase, status.placements
        if self.succeeded and self.succeeded.serial not in self.excused:
            assert status.attempt == self.succeeded.attempt

    def teardown(self):
        """Once the faults end, the job runs or has ended. Once it is deleted, nothing of it is left."""
        if not hasattr(self, "world"):
            return
        world = self.world
        world.room, world.job = list(MEMBERS), world.job and replace(world.job, suspended=False)
        while world.write(world.late):
            self.troubled = True
        for member in world.members.values():
            world.set_contact(member, Contact.CONNECTED)
        for seconds in (0, 1, 31, 61, 301, 601, 11, 301, 31, 1):
            world.settle()
            self.holds()
            world.now += seconds
        assert world.settle().phase in ("Running", "Succeeded", "Failed") or world.job is None
        assert world.quota.used == len(self.holding_room()), "at rest, it is charged just what its pods hold"
        world.job = None
        world.settle()
        world.now += 31
        world.settle()
        assert all(site.clean for site in world.sites().values())
        assert not any(member.pods or member.copy for member in world.members.values())
        assert world.quota.used == 0

    def holding_room(self):
        """By what the members really have."""
        return [
            pod
            for member in self.world.members.values()
            for pod in member.gang()
            if pod.alive and pod.stage is not PodStage.GATED and member.has_kubelet(pod)
        ]


class QuotaChaos(Chaos):
    """The same, in a limited queue whose rivals take any quota that the books show as free.

    Its faults are drawn by weight and aimed at the job's member, or few runs would come near the limit.
    """

    limit, greedy = 4, False

    def play(self, seed):
        chance = random.Random(seed)
        pick, toss = chance.choice, lambda: chance.random() < 0.5
        gang, mode = pick([RIGID, ELASTIC, ELASTIC, SPARK]), pick(list(GangMode))
        self.start(gang, mode, toss(), toss(), pick([5, 60, 60]), pick([1, 3, 15]))
        world = self.world
        home = lambda: world.status.cluster or pick(MEMBERS)  # noqa: E731
        faults = [
            (4, lambda: self.scale(home(), chance.randint(2, 6))),
            (3, lambda: self.rivals_come_or_go(greedy=chance.random() < 0.7)),
            (3, lambda: self.fairly(chance.randint(1, 40))),
            (2, lambda: self.pod_exits(home(), chance.randint(1, 5), pick([0, 0, 0, 1]))),
            (
                2,
                lambda: self.lose_pod(
                    home(), chance.randint(0, 5), DisruptionSignal("Evicted", "test"), toss()
                ),
            ),
            (1, lambda: self.node_trouble(home(), chance.randint(0, 5), toss())),
            (2, lambda: world.job and self.somebody_steers(pick(["suspend", "resume", "resume", "edit"]))),
            (2, lambda: world.job and self.somebody_steers(pick(["move", "preempt"]))),
            (2, lambda: self.crash(deposed=False)),
            (1, lambda: self.contact(home(), Contact.SILENT)),
            (1, lambda: (self.contact(home(), Contact.SILENT), self.crash(deposed=False))),
            (3, lambda: [self.contact(name, Contact.CONNECTED) for name in MEMBERS]),
            (2, lambda: self.time_passes(pick([1, 6, 61, 130]))),
            (1, lambda: self.step(stored=toss())),
            (1, lambda: self.event(home(), pick(WATCHES), pick(["deliver", "repeat", "lose"]))),
            (0.5, lambda: setattr(world, "job", None)),
        ]
        for _, fault in chance.choices(faults, [weight for weight, _ in faults], k=chance.randint(3, 25)):
            fault()
            self.goes_on()
        self.rivals_come_or_go(greedy=False)
        self.teardown()

    def rivals_come_or_go(self, greedy):
        self.greedy = greedy
        if not greedy:
            self.world.rivals_leave()

    def scale(self, name, size):
        self.troubled = True
        self.world.members[name].scaled_to = size

    def holds(self):
        world = self.world
        if self.greedy:
            world.rival_arrives()
        super().holds()
        status = world.status
        if status.phase.finished and status.placement and not world.home.health.connected:
            # After a restart, nothing tells that a job which has ended still had pods there.
            self.excused |= set() if world.home.seen["pods"] else {status.placement.serial}
        pods = [pod for pod in self.holding_room() if pod.serial not in self.excused]
        assert len(pods) + len(world.rivals) <= self.limit, "quota is exact"


SEEDS = range(120)


def test_no_pod_starts_past_the_limit_and_none_is_charged_in_vain():
    for seed in SEEDS:
        try:
            QuotaChaos().play(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def _leaving(status):
    return status.departure and status.departure.stopping_since


def _with(status, **changes):
    return status.replace(placement=status.placement and status.placement.replace(**changes))


MISCOUNTS = {
    "deleted": lambda payer, status: DispatchStatus() if payer.deleted else status,
    "stopping": lambda payer, status: DispatchStatus() if _leaving(status) else status,
    "grown unseen": lambda payer, status: _with(status, grown={}),
    "finished in part": lambda payer, status: _with(status, sequential=True),
}


@pytest.mark.parametrize("pods", MISCOUNTS)
def test_books_that_miscount_some_pods_are_found_out(monkeypatch, pods):
    def miscounted(payer, status, sites, grants, deadlines, right=accounting.holdings_of):
        told = MISCOUNTS[pods](payer, status)
        return right(payer, told, sites if told.placement else {}, grants, deadlines)

    monkeypatch.setattr(accounting, "holdings_of", miscounted)
    with pytest.raises(AssertionError, match=r"quota is exact|charged just what"):
        test_no_pod_starts_past_the_limit_and_none_is_charged_in_vain()


TestChaos = Chaos.TestCase
TestChaos.settings = settings(
    max_examples=80,
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
